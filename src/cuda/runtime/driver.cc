#include "cuda/runtime/driver.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <atomic>
#include <optional>
#include <utility>

#include "base/error.h"
#include "cuda/backend.h"

namespace stoker::cuda {
namespace {

constexpr const char* kLibrary = "libcuda.so.1";

std::optional<Driver> open_driver() {
  void* library = dlopen(kLibrary, RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  Driver driver{};
  const auto find = [&]<class F>(F& function, const char* name) {
    function = reinterpret_cast<F>(dlsym(library, name));
    if (function == nullptr)
      fail("The NVIDIA driver lacks {}. Stoker needs version 545 or later.", name);
  };
  find(driver.cuInit, "cuInit");
  const CUresult started = driver.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE || started == CUDA_ERROR_STUB_LIBRARY) return std::nullopt;
#define STOKER_TEXT(name) #name
#define STOKER_FIND(name) find(driver.name, STOKER_TEXT(name));
  STOKER_DRIVER_CALLS(STOKER_FIND)
  find(driver.cuEventElapsedTime, "cuEventElapsedTime");
  find(driver.add_edges, "cuGraphAddDependencies_v2");
  if (started != CUDA_SUCCESS) {
    const char* text = "unknown error";
    driver.cuGetErrorString(started, &text);
    fail("CUDA could not start: {} (error {}). Mend the driver, or ask for the CPU.", text,
         static_cast<int>(started));
  }
  return driver;
}

/// After these, the process's CUDA context refuses every call.
bool is_sticky(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         result == CUDA_ERROR_ASSERT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

struct Pointer {
  unsigned kind = 0;
  int device = 0;
  CUdeviceptr start = 0;
  size_t size = 0;
};

std::optional<Pointer> device_pointer(const void* address) {
  const Driver* driver = loaded_driver();
  if (driver == nullptr) return std::nullopt;
  Pointer pointer;
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                           CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 4> values = {&pointer.kind, &pointer.device, &pointer.start, &pointer.size};
  driver->cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                 reinterpret_cast<CUdeviceptr>(address));
  return pointer.kind == CU_MEMORYTYPE_DEVICE ? std::optional(pointer) : std::nullopt;
}

/// Searching by name would go to the disk, and even the list of what is loaded takes microseconds
/// to read in a Python process. So a thread reads that only when it has grown.
bool is_library_loaded() {
  struct Search {
    uint64_t loads = 0;
    bool is_first = true, is_found = false;
  };
  thread_local Search search;
  search.is_first = true;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void*) {
        const bool is_same = std::exchange(search.loads, info->dlpi_adds) == info->dlpi_adds;
        if (std::exchange(search.is_first, false) && is_same) return 1;
        search.is_found =
            std::string_view(info->dlpi_name).find("/libcuda.so") != std::string_view::npos;
        return static_cast<int>(search.is_found);
      },
      nullptr);
  return search.is_found;
}

std::atomic<const Driver*> started_driver;

}  // namespace

const Driver* find_driver() {
  static const std::optional<Driver> driver = open_driver();
  started_driver.store(driver ? &*driver : nullptr, std::memory_order_release);
  return driver ? &*driver : nullptr;
}

const Driver* loaded_driver() {
  if (const Driver* driver = started_driver.load(std::memory_order_acquire)) return driver;
  if (!is_library_loaded()) return nullptr;
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_NOLOAD);
  const auto count_devices =
      library != nullptr
          ? reinterpret_cast<decltype(&::cuDeviceGetCount)>(dlsym(library, "cuDeviceGetCount"))
          : nullptr;
  int count = 0;
  return count_devices != nullptr && count_devices(&count) == CUDA_SUCCESS ? find_driver()
                                                                           : nullptr;
}

const Driver& cu() {
  const Driver* driver = started_driver.load(std::memory_order_acquire);
  if (driver == nullptr) driver = find_driver();
  if (driver == nullptr) fail("This machine has no NVIDIA GPU, or no driver for it.");
  return *driver;
}

void throw_driver_error(CUresult result, std::string_view doing) {
  const char* text = "unknown error";
  cu().cuGetErrorString(result, &text);
  std::string_view remedy;
  if (is_sticky(result))
    remedy = " Some code in this process has faulted on the GPU, so the process must restart.";
  if (result == CUDA_ERROR_NOT_INITIALIZED)
    remedy = " A forked child can't use its parent's GPU: start a new process instead.";
  fail("CUDA failed to {}: {} (error {}).{}", doing, text, static_cast<int>(result), remedy);
}

int device_count() {
  int count = 0;
  if (find_driver() != nullptr) check(cu().cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

int current_device() {
  CUdevice device = 0;
  if (const Driver* driver = loaded_driver()) driver->cuCtxGetDevice(&device);
  return device;
}

std::optional<int> device_of(const void* address) {
  const std::optional<Pointer> pointer = device_pointer(address);
  return pointer ? std::optional(pointer->device) : std::nullopt;
}

std::optional<size_t> bytes_at(const void* address) {
  const std::optional<Pointer> pointer = device_pointer(address);
  if (!pointer) return std::nullopt;
  return pointer->start + pointer->size - reinterpret_cast<CUdeviceptr>(address);
}

}  // namespace stoker::cuda
