// Prefix scans.
#pragma once

#include "sweep.cuh"

/// A block takes a row, a chunk at a time. `In` and `Out` are indexed by (row, element).
template <class Combine, class In, class Out, class P>
DEVICE void scan_rows(const P& p) {
  using Index = typename P::Index;
  using Value = typename In::Value;
  constexpr int kWarps = P::kThreads / 32, kWidth = In::kWidth, kChunk = P::kThreads * kWidth;
  __shared__ Value warp_totals[kWarps];
  begin_step(p);
  const Index row = blockIdx.x;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const Value identity = Combine::template identity<Value>();
  wait_for_inputs(p);

  Value carried = identity;
  typename In::Fetched fetched = {};
  Index i = threadIdx.x * kWidth;
  if (i < p.length) fetched = In::fetch(p, {row, i});
  for (Index first = 0; first < p.length; first += kChunk, i += kChunk) {
    auto values = i < p.length ? In::apply(p, {row, i}, fetched) : splat<kWidth>(identity);
    if (i + kChunk < p.length) fetched = In::fetch(p, {row, i + kChunk});
    UNROLL for (int j = 1; j < kWidth; ++j) values[j] = Combine::of(values[j - 1], values[j]);
    Value total = values[kWidth - 1];
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      const Value earlier = Value(__shfl_up_sync(~0U, +total, distance));
      if (lane >= distance) total = Combine::of(earlier, total);
    }
    if (lane == 31) warp_totals[warp] = total;
    Value before = Value(__shfl_up_sync(~0U, +total, 1));
    __syncthreads();
    UNROLL for (int other = 0; other < kWarps; ++other) {
      if (other == warp) before = lane == 0 ? carried : Combine::of(carried, before);
      carried = Combine::of(carried, warp_totals[other]);
    }
    __syncthreads();
    UNROLL for (int j = 0; j < kWidth; ++j) values[j] = Combine::of(before, values[j]);
    if (i < p.length) finish<Out>(p, {row, i}, values);
  }
}

/// Across the contiguous axis, a thread takes a vector of columns all the way down. `In` and `Out`
/// are indexed by (row, element, column).
template <class Combine, class In, class Out, class P>
DEVICE void scan_columns(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  Index row = Index(blockIdx.x) * P::kThreads + threadIdx.x;
  const Index column = peel(row, p.row_vectors) * In::kWidth;
  wait_for_inputs(p);

  auto total = splat<In::kWidth>(Combine::template identity<typename In::Value>());
  const auto at = [&](Index i) { return typename In::At{row, i, column}; };
  sweep<In>(p, 0, row < p.rows ? p.length : 0, 1, at, [&](Index i, const auto& values) {
    accumulate<Combine>(total, values);
    finish<Out>(p, at(i), total);
  });
}
