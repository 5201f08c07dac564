// The best elements of each row, by counting. A warp takes one element and counts those that go
// before it, which is its rank. It stops once that is too high, and for most that is soon.
#pragma once

#include "combine.cuh"

/// NaN is the largest.
template <class T>
DEVICE bool is_larger(T a, T b) {
  return a > b || (a != a && b == b);
}

/// `In` is indexed by (row, element), and `Out` by (row, rank).
template <class In, class Out, class P>
DEVICE void top_k(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  Index row = Index(blockIdx.x) * (P::kThreads / 32) + threadIdx.x / 32;
  const Index own = peel(row, p.length);
  const int lane = threadIdx.x % 32;
  wait_for_inputs(p);
  if (row >= p.rows) return;

  const auto mine = evaluate<In>(p, {row, own})[0];
  // Chunks are visited in bit-reversed order, so that a sorted row is no slower than another.
  const int bits = 64 - __clzll(int64(p.length.value - 1) / 32);
  Index rank = 0;
  for (uint64 visit = 0; visit < 1ULL << bits && rank < p.count; ++visit) {
    const int64 i = int64(__brevll(visit) >> 1 >> (63 - bits)) * 32 + lane;
    bool goes_before = false;
    if (i < p.length.value) {
      const auto other = evaluate<In>(p, {row, Index(i)})[0];
      const bool is_better = P::kLargest ? is_larger(other, mine) : is_larger(mine, other);
      const bool is_worse = P::kLargest ? is_larger(mine, other) : is_larger(other, mine);
      goes_before = is_better || (!is_worse && i < own);
    }
    rank += __popc(__ballot_sync(~0U, goes_before));
  }
  if (rank < p.count && lane == 0) finish<Out>(p, {row, rank}, Pack<int64, 1>{own});
}
