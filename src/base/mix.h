#pragma once

#include <cstddef>

namespace stoker {

/// Adds `value` to a hash table's key.
constexpr size_t mix(size_t hash, size_t value) {
  const size_t spread = (hash ^ value) * 0x9E3779B97F4A7C15 + 1;
  return spread ^ spread >> 29;
}

}  // namespace stoker
