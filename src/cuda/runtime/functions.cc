#include "cuda/runtime/functions.h"

#include <deque>
#include <map>

namespace stoker::cuda {
namespace {

/// Several large models' worth, and a few megabytes of the device's memory.
constexpr size_t kLingering = 256;

struct Registry {
  std::mutex mutex;
  std::map<std::pair<int, std::string>, std::weak_ptr<const Function>> loaded;
  /// The latest is last.
  std::deque<std::shared_ptr<const Function>> lingering;
};

Registry& the_registry() {
  static Registry registry;
  return registry;
}

}  // namespace

Function::Function(const Device& device, const std::string& binary, bool prefers_cache) {
  const Device::Scope scope(device);
  CUmodule loaded = nullptr;
  check(cu().cuModuleLoadData(&loaded, binary.data()),
        "load a kernel (NVRTC must not be newer than the driver)");
  module = device.own(loaded, cu().cuModuleUnload);
  check(cu().cuModuleGetFunction(&handle, loaded, "step"), "find a kernel");
  int fixed = 0;
  check(cu().cuFuncGetAttribute(&fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, handle),
        "describe a kernel");
  check(cu().cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                device.target().shared_bytes - fixed),
        "set up a kernel");
  if (!prefers_cache) {
    check(cu().cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                  CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
          "set up a kernel");
  }
}

std::shared_ptr<const Function> shared_function(const Device& device, const std::string& key,
                                                bool prefers_cache,
                                                const std::function<std::string()>& binary) {
  Registry& registry = the_registry();
  const std::pair name(device.ordinal(), key + (prefers_cache ? " with cache" : ""));
  {
    const std::lock_guard lock(registry.mutex);
    if (auto function = registry.loaded[name].lock()) return function;
  }
  auto function = std::make_shared<const Function>(device, binary(), prefers_cache);
  const std::lock_guard lock(registry.mutex);
  std::erase_if(registry.loaded, [](const auto& entry) { return entry.second.expired(); });
  if (auto earlier = registry.loaded[name].lock()) return earlier;  // Another thread was quicker.
  registry.loaded[name] = function;
  return function;
}

void linger(const std::shared_ptr<const Function>& function) {
  Registry& registry = the_registry();
  const std::lock_guard lock(registry.mutex);
  std::erase(registry.lingering, function);
  registry.lingering.push_back(function);
  if (registry.lingering.size() > kLingering) registry.lingering.pop_front();
}

}  // namespace stoker::cuda
