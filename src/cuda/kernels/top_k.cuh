// The indices of the best elements of each row.
#pragma once

#include "best_first.cuh"

/// NaN is the largest.
template <bool kLargest>
struct Order {
  template <class T>
  static DEVICE bool is_better(T a, T b) {
    return kLargest ? a > b || (a != a && b == b) : a < b || (b != b && a == a);
  }
  template <class T>
  static DEVICE uint64 key(T value, int place) {
    return key_of(kLargest ? ordered_bits(value) : ~ordered_bits(value), place);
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
    mine[0] = evaluate<In>(p, {row, 0})[0];
    sweep_row<In, P::kTeam>(p, row, p.length, member, [&](Index i, auto other) {
      if (!Best::is_better(other, mine[0])) return;
      mine[0] = other;
      place[0] = i;
    });
  }
  const auto best = across_threads<Best, P::kTeam, 1, P::kThreads>(mine);
  if (Best::is_better(best[0], mine[0])) place[0] = p.length;
  place = across_threads<combine::min, P::kTeam, 1, P::kThreads>(place);
  if (row < p.rows && member == 0) finish<Out>(p, {row, 0}, Pack<int64, 1>{place[0]});
}

/// A block takes a row, and sorts its best few.
template <class Best, class In, class Out, class P>
DEVICE void top_by_sorting(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Index row = blockIdx.x;
  wait_for_inputs(p);

  const auto each_key = [&](auto visit) {
    sweep_row<In, P::kThreads>(p, row, p.length, threadIdx.x,
                               [&](Index i, auto value) { visit(Best::key(value, i)); });
  };
  BestFirst<P::kThreads> order;
  for (Index done = 0; done < p.count; done += order.found()) {
    const uint64 key = order.next(smaller<Index>(p.count - done, P::kThreads / 2), each_key);
    const Index rank = done + threadIdx.x;
    if (key != 0 && rank < p.count) finish<Out>(p, {row, rank}, Pack<int64, 1>{place_of(key)});
    if (order.found() == 0) break;
  }
}

/// For any type, and many results. A warp takes one element and counts those that go before it,
/// which is its rank. It stops once that is too high, and for most that is soon.
template <class Best, class In, class Out, class P>
DEVICE void top_by_counting(const P& p) {
  using Index = typename P::Index;
  constexpr int kChunk = 128;
  begin_step(p);
  Index row = Index(blockIdx.x) * (P::kThreads / 32) + threadIdx.x / 32;
  const Index own = peel(row, p.elements);
  const int lane = threadIdx.x % 32;
  wait_for_inputs(p);
  if (row >= p.rows) return;

  const auto mine = evaluate<In>(p, {row, own})[0];
  // Chunks are visited in bit-reversed order, so that a sorted row is no slower than another.
  const int bits = 64 - __clzll(int64(p.length - 1) / kChunk);
  Index rank = 0;
  for (uint64 visit = 0; visit < 1ULL << bits && rank < p.count; ++visit) {
    const int64 first = int64(__brevll(visit) >> 1 >> (63 - bits)) * kChunk + lane;
    UNROLL for (int offset = 0; offset < kChunk; offset += 32) {
      // Beyond the row's end stands the element itself, which doesn't count.
      const Index i = first + offset < p.length ? Index(first + offset) : own;
      const auto other = evaluate<In>(p, {row, i})[0];
      const bool goes_before =
          i < own ? !Best::is_better(mine, other) : Best::is_better(other, mine);
      rank += __popc(__ballot_sync(~0U, goes_before && i != own));
    }
  }
  if (rank < p.count && lane == 0) finish<Out>(p, {row, rank}, Pack<int64, 1>{own});
}
