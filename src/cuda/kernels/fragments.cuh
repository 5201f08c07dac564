// How a product's sums lie in registers. Of each block of 16 rows, lane i holds rows i / 4 and
// i / 4 + 8, and two of every 8 columns. The right operand's columns are interleaved within groups
// of 32, so that those become 8 adjacent columns of the result and go to memory as one vector.
#pragma once

#include "combine.cuh"

/// The position at which the right operand's column must lie.
DEVICE constexpr int interleaved(int column) {
  return (column & ~31) | (column & 6) << 2 | (column & 24) >> 2 | (column & 1);
}

/// A lane's 8 results in its upper or lower row of a group of 32 columns.
template <class T>
DEVICE Pack<T, 8> results_of(const T* sums, int group, int half) {
  Pack<T, 8> values;
  UNROLL for (int i = 0; i < 8; ++i) values[i] = sums[16 * group + i / 2 * 4 + 2 * half + i % 2];
  return values;
}
