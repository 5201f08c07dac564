#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace stoker::cuda {

/// Kernels and tuning results by a digest of all that they depend on. They are shared with other
/// processes through a folder, and damage to it or a failure to write there only costs time.
class Cache {
 public:
  Cache();

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& value) const;

  /// Makes an entry part of what `save` gives.
  void keep(const std::string& key, std::string value);
  std::string save() const;
  void restore(std::string_view saved);

 private:
  std::string folder_;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> kept_;
};

}  // namespace stoker::cuda
