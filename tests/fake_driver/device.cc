// One GPU of the H100's generation, its context, its streams and its events.

#include <atomic>
#include <cstdio>

#include "fake_driver/entry.h"

using namespace stoker::fake;

namespace {

constexpr Id kPrimaryContext = 1;

thread_local std::vector<CUcontext> contexts;
std::atomic<CUresult> lasting_error = CUDA_SUCCESS;

}  // namespace

DeviceCall::DeviceCall() {
  if (contexts.empty()) fault("a call without a current context");
}

/// Tells the tests that kernels compute nothing.
STOKER_ENTRY void stoker_fake_driver() {}
/// From now on waits fail, as they do once a kernel has faulted.
STOKER_ENTRY void stoker_fake_kernel_fault() { lasting_error = CUDA_ERROR_ILLEGAL_ADDRESS; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, +"not faked"); }
CUresult cuDeviceGetCount(int* count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, size_t{4} << 30); }

CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Fake GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return give(value, 9);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return give(value, 0);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return give(value, 132);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return give(value, 227 << 10);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return give(value, 5120);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return give(value, 2'000'000);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return give(context, kPrimaryContext);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return give(context, contexts.empty() ? 0 : kPrimaryContext);
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return contexts.empty() ? CUDA_ERROR_INVALID_CONTEXT : give(device, 0);
}

CUresult cuCtxSetCurrent(CUcontext context) {
  if (!contexts.empty()) contexts.pop_back();
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  const DeviceCall call;
  contexts.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode*) { return CUDA_SUCCESS; }

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return give(stream, DeviceCall()->create(
                          {.kind = Kind::stream, .is_blocking = flags != CU_STREAM_NON_BLOCKING}));
}

CUresult cuStreamDestroy(CUstream stream) { return destroy(id_of(stream), Kind::stream); }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  DeviceCall()->enqueue(id_of(stream));
  return give(status, CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamSynchronize(CUstream stream) {
  const DeviceCall call;
  call->wait_for(call->enqueue(id_of(stream)));
  return lasting_error;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const DeviceCall call;
  call->enqueue(id_of(stream)).merge(call->find(id_of(event), Kind::event).work);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return give(event, DeviceCall()->create({Kind::event}));
}

CUresult cuEventDestroy(CUevent event) { return destroy(id_of(event), Kind::event); }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const DeviceCall call;
  call->find(id_of(event), Kind::event).work = call->enqueue(id_of(stream));
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  const DeviceCall call;
  call->wait_for(call->find(id_of(event), Kind::event).work);
  return CUDA_SUCCESS;
}

/// Times vary and are short, so that the tuner changes its mind and tries kernels in place.
STOKER_ENTRY CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  static int readings = 0;
  const DeviceCall call;
  for (CUevent event : {start, end}) call->expect_idle(call->find(id_of(event), Kind::event));
  return give(milliseconds, 0.1F + 0.001F * static_cast<float>(++readings % 11));
}
