#pragma once

#include <cmath>

#include "base/math.h"
#include "cpu/matrix.h"

// Products in float32. oneDNN's are as fast once their weights are in the cache, but wait for them
// to arrive, and a network's weights seldom fit. These fetch the next ones as they multiply.

namespace stoker::cpu::simd {

/// A right operand, as panels of a few vectors' width that follow each other in memory.
struct Panels {
  /// Any multiple of this many columns is a whole number of panels.
  static constexpr int64_t kStep = 64;

  float* data;
  int64_t depth, columns;

  /// How many floats they take.
  static int64_t size(int64_t depth, int64_t columns) { return depth * round_up(columns, 16); }
  Panels part(const Range& range) const { return {data + range.begin * depth, depth, range.count}; }
};

/// `from` has any strides.
void pack(const Matrix& from, const Panels& to);

/// out = max(a b + bias, floor), where `bias` is null or a row. Both matrices have dense rows.
void multiply(const Matrix& a, const Panels& b, const float* bias, const Matrix& out,
              float floor = -INFINITY);

}  // namespace stoker::cpu::simd
