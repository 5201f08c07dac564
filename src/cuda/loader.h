#pragma once

#include "cuda/cache.h"
#include "cuda/runtime/launch.h"
#include "program/backend.h"

namespace stoker::cuda {

/// Compiles kernels and brings them and their weights to the device. Equal ones are shared for as
/// long as any is in use.
class Loader {
 public:
  /// Without a device it only compiles.
  Loader(const Device* device, const Target& target, Cache& cache)
      : device_(device), target_(target), cache_(cache) {}

  /// Gives each its function and its weights, on several threads.
  void load(std::span<const std::shared_ptr<Loaded>> kernels, const program::Progress& progress);
  /// Marks a kernel as chosen, so that an engine file holds its binary.
  void keep(const Loaded& loaded);

 private:
  std::string binary(const std::string& source, const std::string& key) const;

  /// Null without a device.
  std::shared_ptr<const Function> function_of(const Kernel& kernel, const std::string& key);
  void take_checksums(std::span<const std::shared_ptr<Loaded>> kernels);

  const Device* device_;
  Target target_;
  Cache& cache_;

  std::map<std::string, std::pair<std::weak_ptr<void>, size_t>> weights_;
  /// By address and size, for as long as those bytes live.
  std::map<std::pair<const void*, size_t>, std::pair<std::weak_ptr<const std::byte>, uint64_t>>
      checksums_;
};

}  // namespace stoker::cuda
