// Scattering. A block owns a tile of one row of the result and looks through all of that row's
// places, so values that meet are combined in order, with no atomics on floats.
#pragma once

#include "combine.cuh"

/// `In` and `Places` are indexed by (row, value), and `Out` by (row, place).
template <class Combine, class In, class Places, class Out, class P>
DEVICE void scatter(const P& p) {
  using Index = typename P::Index;
  using Value = typename In::Value;
  __shared__ Value totals[P::kTile];
  /// For each place, the first thread that waits for it.
  __shared__ int claims[P::kTile];
  begin_step(p);
  Index row = blockIdx.x;
  const Index start = peel(row, p.tiles) * P::kTile;
  const int thread = threadIdx.x;
  for (int slot = thread; slot < P::kTile; slot += P::kThreads) {
    totals[slot] = Combine::template identity<Value>();
    claims[slot] = P::kThreads;
  }
  wait_for_inputs(p);

  for (Index first = 0; first < p.count; first += P::kThreads) {
    const Index i = first + thread;
    const uint64 slot = i < p.count ? uint64(evaluate<Places>(p, {row, i})[0]) - start : ~0ULL;
    bool waits = slot < P::kTile;
    const Value value = waits ? evaluate<In>(p, {row, i})[0] : Value(0);
    while (__syncthreads_or(waits)) {
      if (waits) atomicMin(&claims[slot], thread);
      __syncthreads();
      const bool is_next = waits && claims[slot] == thread;
      __syncthreads();
      if (is_next) {
        totals[slot] = Combine::of(totals[slot], value);
        claims[slot] = P::kThreads;
        waits = false;
      }
    }
  }
  for (int slot = thread; slot < P::kTile && start + slot < p.length; slot += P::kThreads) {
    finish<Out>(p, {row, start + slot}, Pack<Value, 1>{totals[slot]});
  }
}
