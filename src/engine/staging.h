#pragma once

#include "program/backend.h"

namespace stoker::engine {

/// A port's stand-in in device memory, for a tensor that the steps can't use where it lies.
class Staging {
 public:
  void* reserve(const program::Backend& backend, size_t bytes) {
    if (bytes > capacity_) {
      const size_t grown = std::max(bytes, 2 * capacity_);
      blocks_.push_back(backend.allocate(grown));
      capacity_ = grown;
    }
    return blocks_.back().get();
  }

 private:
  /// Outgrown blocks stay, since work in flight or in the caller's captured graph may use them.
  /// Doubling keeps their sum below the last one's size.
  std::vector<std::shared_ptr<void>> blocks_;
  size_t capacity_ = 0;
};

}  // namespace stoker::engine
