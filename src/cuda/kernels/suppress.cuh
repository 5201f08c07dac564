// Greedy non-maximum suppression. A block takes a row, and its boxes a few hundred at a time from
// the best down, so it never looks at most of them.
#pragma once

#include "best_first.cuh"

using Box = Pack<float, 4>;

/// Products are rounded before they are added, so that a tie with the threshold falls as on a CPU.
DEVICE float intersection_over_union(const Box& a, const Box& b) {
  const float height = fminf(a[2], b[2]) - fmaxf(a[0], b[0]);
  const float width = fminf(a[3], b[3]) - fmaxf(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const float both = __fmul_rn(height, width);
  const float areas = __fmul_rn(a[2] - a[0], a[3] - a[1]) + __fmul_rn(b[2] - b[0], b[3] - b[1]);
  return __fdiv_rn(both, areas - both);
}

template <class Visit>
DEVICE void each_bit(uint32 bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(__ffs(bits) - 1);
}

/// `Scores` is indexed by (row, box), `Boxes` by (row, box, bound), `Threshold` by row, and `Out`
/// by (row, rank).
template <class Scores, class Boxes, class Threshold, class Out, class P>
DEVICE void suppress(const P& p) {
  using Index = typename P::Index;
  constexpr int kWarps = P::kThreads / 32;
  __shared__ uint32 is_kept[P::kMostBoxes / 32], winners[kWarps];
  __shared__ Box candidates[kWarps][32];
  begin_step(p);
  const Index row = blockIdx.x;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int words = ceil_div(int(p.length), 32);
  for (int word = threadIdx.x; word < words; word += P::kThreads) is_kept[word] = 0;
  wait_for_inputs(p);

  const float threshold = evaluate<Threshold>(p, {row})[0];
  const auto each_key = [&](auto visit) {
    sweep_row<Scores, P::kThreads>(p, row, p.length, threadIdx.x, [&](Index box, float score) {
      visit(score == score ? key_of(ordered_bits(score), box) : 0);
    });
  };
  BestFirst<P::kThreads> order;
  Index kept = 0;
  while (kept < p.count) {
    const uint64 key = order.next(P::kThreads / 2, each_key);
    const int place = place_of(key);
    bool is_left = key != 0;
    const Box mine = is_left ? evaluate<Boxes>(p, {row, place, 0}) : Box{};
    const auto yield_to = [&](const Box& winner) {
      is_left = is_left && !(intersection_over_union(winner, mine) > threshold);
    };
    candidates[warp][lane] = mine;
    for (int first = 0; kept > 0 && first < words; first += 32) {
      each_bit(__ballot_sync(~0U, first + lane < words && is_kept[first + lane] != 0), [&](int i) {
        each_bit(is_kept[first + i],
                 [&](int bit) { yield_to(evaluate<Boxes>(p, {row, (first + i) * 32 + bit, 0})); });
      });
    }
    __syncthreads();

    // Each warp in turn settles its own boxes, and then the later ones yield to its winners.
    for (int turn = 0; turn * 32 < order.found() && kept < p.count; ++turn) {
      if (warp == turn) {
        uint32 left = __ballot_sync(~0U, is_left);
        for (int best = __ffs(left) - 1; best >= 0; best = __ffs(left & ~1U << best) - 1) {
          if (lane > best) yield_to(candidates[warp][best]);
          left = __ballot_sync(~0U, is_left);
        }
        winners[warp] = left;
        const Index rank = kept + __popc(left & ((1U << lane) - 1));
        if (is_left && rank < p.count) {
          atomicOr(&is_kept[place / 32], 1U << place % 32);
          finish<Out>(p, {row, rank}, Pack<int64, 1>{place});
        }
      }
      __syncthreads();
      kept += __popc(winners[turn]);
      if (warp > turn) each_bit(winners[turn], [&](int i) { yield_to(candidates[turn][i]); });
    }
    if (order.found() < P::kThreads / 2) break;
  }
  for (Index rank = kept + threadIdx.x; rank < p.count; rank += P::kThreads) {
    finish<Out>(p, {row, rank}, Pack<int64, 1>{-1});
  }
}
