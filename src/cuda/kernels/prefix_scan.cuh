// Prefix scans: a block takes a row, a chunk at a time.
#pragma once

#include "combine.cuh"

/// `In` and `Out` are indexed by (row, element).
template <class Combine, class In, class Out, class P>
DEVICE void prefix_scan(const P& p) {
  using Index = typename P::Index;
  using Value = typename In::Value;
  constexpr int kWarps = P::kThreads / 32;
  __shared__ Value warp_totals[kWarps];
  begin_step(p);
  const Index row = blockIdx.x;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  wait_for_inputs(p);

  Value carried = Combine::template identity<Value>();
  for (Index first = 0; first < p.length; first += P::kThreads) {
    const Index i = first + threadIdx.x;
    Value value = i < p.length ? evaluate<In>(p, {row, i})[0] : Combine::template identity<Value>();
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      const Value earlier = Value(__shfl_up_sync(~0U, +value, distance));
      if (lane >= distance) value = Combine::of(earlier, value);
    }
    if (lane == 31) warp_totals[warp] = value;
    __syncthreads();
    UNROLL for (int other = 0; other < kWarps; ++other) {
      if (other == warp) value = Combine::of(carried, value);
      carried = Combine::of(carried, warp_totals[other]);
    }
    __syncthreads();
    if (i < p.length) finish<Out>(p, {row, i}, Pack<Value, 1>{value});
  }
}
