#include "cuda/runtime/device.h"

#include <array>
#include <map>

#include "base/error.h"
#include "cuda/backend.h"

namespace stoker::cuda {

Device& Device::at(int ordinal) {
  static std::mutex mutex;
  static auto* const devices = new std::map<int, Device*>;  // Engines may outlive static objects.
  const std::lock_guard lock(mutex);
  Device*& device = (*devices)[ordinal];
  if (device == nullptr) device = new Device(ordinal);
  return *device;
}

Device::Device(int ordinal) : ordinal_(ordinal) {
  if (ordinal < 0 || ordinal >= device_count())
    fail("There is no GPU {}: this machine has {}.", ordinal, device_count());
  CUdevice device = 0;
  check(cu().cuDeviceGet(&device, ordinal), "find the GPU");
  check(cu().cuDevicePrimaryCtxRetain(&context_, device), "open the GPU");
  std::array<char, 256> name{};
  check(cu().cuDeviceGetName(name.data(), name.size(), device), "name the GPU");
  name_ = name.data();
  check(cu().cuDeviceTotalMem(&memory_bytes_, device), "size the GPU's memory");

  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(cu().cuDeviceGetAttribute(&value, which, device), "describe the GPU");
    return value;
  };
  target_.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  target_.has_wgmma = target_.architecture == 90;
  target_.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target_.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  cycles_per_second_ = 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  bytes_per_second_ = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                      attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;

  const Scope scope(*this);
  check(cu().cuStreamCreate(&uploads_, CU_STREAM_NON_BLOCKING), "create a stream");
}

Device::Scope::Scope(const Device& device) noexcept {
  CUcontext current = nullptr;
  cu().cuCtxGetCurrent(&current);
  pushed_ = current != device.context_ && cu().cuCtxPushCurrent(device.context_) == CUDA_SUCCESS;
  cu().cuThreadExchangeStreamCaptureMode(&mode_);
}

Device::Scope::~Scope() {
  cu().cuThreadExchangeStreamCaptureMode(&mode_);
  if (pushed_) cu().cuCtxPopCurrent(nullptr);
}

void check_allocation(CUresult result, size_t bytes) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail("The GPU is out of memory: {} more bytes are needed.", bytes);
  check(result, "allocate memory");
}

std::shared_ptr<void> Device::allocate(size_t bytes) const {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  check_allocation(cu().cuMemAlloc(&address, std::max<size_t>(bytes, 1)), bytes);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return own(
      reinterpret_cast<void*>(address),
      +[](void* memory) { return cu().cuMemFree(address_of(memory)); });
}

std::shared_ptr<void> Device::upload(std::span<const std::byte> bytes) const {
  const Scope scope(*this);
  std::shared_ptr<void> memory = allocate(bytes.size());
  if (bytes.empty()) return memory;
  check(cu().cuMemcpyAsync(address_of(memory.get()), address_of(bytes.data()), bytes.size(),
                           uploads_),
        "upload weights");
  check(cu().cuStreamSynchronize(uploads_), "upload weights");
  return memory;
}

std::shared_ptr<int> Device::status_word() {
  constexpr size_t kWords = 1024;
  const std::lock_guard lock(mutex_);
  if (free_words_.empty()) {
    const Scope scope(*this);
    void* page = nullptr;
    check(cu().cuMemHostAlloc(&page, kWords * sizeof(int),
                              CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE),
          "pin memory");
    for (size_t i = 0; i < kWords; ++i) free_words_.push_back(static_cast<int*>(page) + i);
  }
  int* word = free_words_.back();
  free_words_.pop_back();
  *word = 0;
  return {word, [this](int* returned) {
            const std::lock_guard relock(mutex_);
            free_words_.push_back(returned);
          }};
}

}  // namespace stoker::cuda
