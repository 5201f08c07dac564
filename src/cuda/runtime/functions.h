#pragma once

#include <functional>

#include "cuda/runtime/device.h"

namespace stoker::cuda {

/// A compiled kernel on a device.
struct Function {
  Function(const Device& device, const std::string& binary, bool prefers_cache);

  std::shared_ptr<CUmod_st> module;
  CUfunction handle = nullptr;
};

/// The process's function of this key, made from `binary()` unless some engine has it loaded.
std::shared_ptr<const Function> shared_function(const Device& device, const std::string& key,
                                                bool prefers_cache,
                                                const std::function<std::string()>& binary);

/// Keeps a function loaded for a while after its last engine has gone. Loading and unloading can
/// wait for the whole device, which a server that swaps engines would feel.
void linger(const std::shared_ptr<const Function>& function);

}  // namespace stoker::cuda
