// Greedy non-maximum suppression. A block takes a row. In each round it drops the boxes that the
// last winner covers and finds the best of the rest, so nothing is sorted.
#pragma once

#include "combine.cuh"

/// Products are rounded before they are added, so that a tie with the threshold falls as on a CPU.
DEVICE float intersection_over_union(const Pack<float, 4>& a, const Pack<float, 4>& b) {
  const float height = fminf(a[2], b[2]) - fmaxf(a[0], b[0]);
  const float width = fminf(a[3], b[3]) - fmaxf(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const float both = __fmul_rn(height, width);
  const float areas = __fmul_rn(a[2] - a[0], a[3] - a[1]) + __fmul_rn(b[2] - b[0], b[3] - b[1]);
  return __fdiv_rn(both, areas - both);
}

/// Greater for a higher score, then for an earlier box, and never 0.
DEVICE uint64 standing(float score, int box) {
  const uint32 bits = score == 0 ? 0 : __float_as_uint(score);
  return uint64(bits >> 31 ? ~bits : bits | 1U << 31) << 32 | ~uint32(box);
}

/// `Scores` is indexed by (row, box), `Boxes` by (row, box, bound), `Threshold` by row, and `Out`
/// by (row, round).
template <class Scores, class Boxes, class Threshold, class Out, class P>
DEVICE void suppress(const P& p) {
  using Index = typename P::Index;
  // A thread has every kThreads-th box, and a bit for each in words that only it touches.
  constexpr int kBoxesInWord = 32 * P::kThreads;
  __shared__ uint32 is_left[P::kMostBoxes / kBoxesInWord][P::kThreads];
  begin_step(p);
  const Index row = blockIdx.x;
  const int thread = threadIdx.x;
  const int words = ceil_div(int(p.length), kBoxesInWord);
  wait_for_inputs(p);

  const float threshold = evaluate<Threshold>(p, {row})[0];
  for (int word = 0; word < words; ++word) {
    const int boxes = ceil_div(int(p.length) - word * kBoxesInWord - thread, P::kThreads);
    is_left[word][thread] = boxes >= 32 ? ~0U : (1U << boxes) - 1;
  }
  Pack<float, 4> winner = {};
  int last = -1;
  Index round = 0;
  for (; round < p.count; ++round) {
    Pack<uint64, 1> best = {};
    for (int word = 0; word < words; ++word) {
      for (uint32 unseen = is_left[word][thread]; unseen != 0; unseen &= unseen - 1) {
        const int bit = __ffs(unseen) - 1;
        const int box = word * kBoxesInWord + bit * P::kThreads + thread;
        const float score = evaluate<Scores>(p, {row, box})[0];
        if (score != score || box == last ||
            (last >= 0 &&
             intersection_over_union(winner, evaluate<Boxes>(p, {row, box, 0})) > threshold)) {
          is_left[word][thread] &= ~(1U << bit);
        } else {
          best[0] = combine::max::of(best[0], standing(score, box));
        }
      }
    }
    best = across_threads<combine::max, P::kThreads, 1, P::kThreads>(best);
    if (best[0] == 0) break;
    last = int(~uint32(best[0]));
    winner = evaluate<Boxes>(p, {row, last, 0});
    if (thread == 0) finish<Out>(p, {row, round}, Pack<int64, 1>{last});
  }
  for (round += thread; round < p.count; round += P::kThreads) {
    finish<Out>(p, {row, round}, Pack<int64, 1>{-1});
  }
}
