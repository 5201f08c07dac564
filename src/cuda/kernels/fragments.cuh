// How a product's sums lie in registers. Of each block of 16 rows, lane i holds rows i / 4 and
// i / 4 + 8, and two of every 8 columns. The right operand's columns are interleaved within groups
// of 32, so that those become 8 adjacent columns of the result and go to memory as one vector. For
// results of one byte, groups may have 64 columns, and a lane 16.
#pragma once

#include "combine.cuh"

/// The position at which the right operand's column must lie.
DEVICE constexpr int interleaved(int column) {
  return (column & ~31) | (column & 6) << 2 | (column & 24) >> 2 | (column & 1);
}

/// A lane's results in its upper or lower row of a group of columns.
template <int kWidth = 8, class T>
DEVICE Pack<T, kWidth> results_of(const T* sums, int group, int half) {
  Pack<T, kWidth> values;
  UNROLL for (int i = 0; i < kWidth; ++i) values[i] =
      sums[2 * kWidth * group + i / 2 * 4 + 2 * half + i % 2];
  return values;
}

/// The left operand of instruction `k`, from a lane's vectors of 16 bytes, which are in its upper
/// and lower row by turns. The right operand's depth must be interleaved as columns are.
DEVICE Pack<uint32, 4> fragment(const Pack<uint32, 4>* vectors, int k) {
  const auto &upper = vectors[k / 2 * 2], &lower = vectors[k / 2 * 2 + 1];
  return {upper[k % 2 * 2], lower[k % 2 * 2], upper[k % 2 * 2 + 1], lower[k % 2 * 2 + 1]};
}
