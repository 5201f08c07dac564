// The indices of the best elements of each row.
#pragma once

#include "combine.cuh"

/// NaN is the largest.
template <bool kLargest>
struct Order {
  template <class T>
  static DEVICE bool is_better(T a, T b) {
    return kLargest ? a > b || (a != a && b == b) : a < b || (b != b && a == a);
  }
  template <class T>
  static DEVICE T of(T a, T b) {
    return is_better(b, a) ? b : a;
  }
};

/// The one best: a team of threads shares a row. `In` is indexed by (row, element), and `Out` by
/// (row, rank).
template <class Best, class In, class Out, class P>
DEVICE void top_one(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Index row = Index(blockIdx.x) * (P::kThreads / P::kTeam) + threadIdx.x / P::kTeam;
  const int member = threadIdx.x % P::kTeam;
  wait_for_inputs(p);

  Pack<typename In::Value, 1> mine = {};
  Pack<Index, 1> place = {};
  if (row < p.rows) {
    mine = evaluate<In>(p, {row, 0});
#pragma unroll 4
    for (Index i = member; i < p.length.value; i += P::kTeam) {
      const auto other = evaluate<In>(p, {row, i});
      if (!Best::is_better(other[0], mine[0])) continue;
      mine = other;
      place[0] = i;
    }
  }
  const auto best = across_threads<Best, P::kTeam, 1, P::kThreads>(mine);
  if (Best::is_better(best[0], mine[0])) place[0] = p.length.value;
  place = across_threads<combine::min, P::kTeam, 1, P::kThreads>(place);
  if (row < p.rows && member == 0) finish<Out>(p, {row, 0}, Pack<int64, 1>{place[0]});
}

/// Any number, by counting. A warp takes one element and counts those that go before it, which is
/// its rank. It stops once that is too high, and for most that is soon.
template <class Best, class In, class Out, class P>
DEVICE void top_k(const P& p) {
  using Index = typename P::Index;
  constexpr int kChunk = 128;
  begin_step(p);
  Index row = Index(blockIdx.x) * (P::kThreads / 32) + threadIdx.x / 32;
  const Index own = peel(row, p.length);
  const int lane = threadIdx.x % 32;
  wait_for_inputs(p);
  if (row >= p.rows) return;

  const auto mine = evaluate<In>(p, {row, own})[0];
  // Chunks are visited in bit-reversed order, so that a sorted row is no slower than another.
  const int bits = 64 - __clzll(int64(p.length.value - 1) / kChunk);
  Index rank = 0;
  for (uint64 visit = 0; visit < 1ULL << bits && rank < p.count; ++visit) {
    const int64 first = int64(__brevll(visit) >> 1 >> (63 - bits)) * kChunk + lane;
    UNROLL for (int offset = 0; offset < kChunk; offset += 32) {
      // Beyond the row's end stands the element itself, which doesn't count.
      const Index i = first + offset < p.length.value ? Index(first + offset) : own;
      const auto other = evaluate<In>(p, {row, i})[0];
      const bool goes_before =
          i < own ? !Best::is_better(mine, other) : Best::is_better(other, mine);
      rank += __popc(__ballot_sync(~0U, goes_before && i != own));
    }
  }
  if (rank < p.count && lane == 0) finish<Out>(p, {row, rank}, Pack<int64, 1>{own});
}
