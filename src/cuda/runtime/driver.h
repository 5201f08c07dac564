#pragma once

#include <cuda.h>

#include <string_view>

// CUDA 12.8 renamed this call, and older drivers have only the old name.
#undef cuEventElapsedTime

// clang-format off
#define STOKER_DRIVER_CALLS(X)                                                                     \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString)                                              \
  X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                    \
  X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxGetDevice)                      \
  X(cuThreadExchangeStreamCaptureMode) X(cuPointerGetAttributes)                                   \
  X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemcpyAsync) X(cuMemsetD32Async)                \
  X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease) X(cuMemMap)            \
  X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAllocationGranularity)                                 \
  X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent)                 \
  X(cuStreamIsCapturing)                                                                           \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize)                        \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncGetAttribute)               \
  X(cuFuncSetAttribute) X(cuLaunchKernelEx)                                                        \
  X(cuTensorMapEncodeTiled) X(cuTensorMapEncodeIm2col)                                             \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphKernelNodeSetAttribute)      \
  X(cuGraphInstantiateWithFlags) X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams)           \
  X(cuGraphLaunch)
// clang-format on

namespace stoker::cuda {

/// The driver's entry points, found at run time so that one build serves machines without it.
struct Driver {
#define STOKER_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  STOKER_DRIVER_CALLS(STOKER_MEMBER)
#undef STOKER_MEMBER
  CUresult (*cuEventElapsedTime)(float*, CUevent, CUevent);
  CUresult (*add_edges)(CUgraph, const CUgraphNode*, const CUgraphNode*, const CUgraphEdgeData*,
                        size_t);
};

/// The started driver, or null without one or without a GPU. Throws if it can't be used.
const Driver* find_driver();
/// The same, but null unless the process has started the driver already.
const Driver* loaded_driver();
/// Throws without one.
const Driver& cu();

[[noreturn]] void throw_driver_error(CUresult result, std::string_view doing);

/// `doing` completes "CUDA failed to ...".
inline void check(CUresult result, std::string_view doing) {
  if (result != CUDA_SUCCESS) throw_driver_error(result, doing);
}

}  // namespace stoker::cuda
