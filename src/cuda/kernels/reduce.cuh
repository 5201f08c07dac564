// Reductions. A team of threads shares each result.
#pragma once

#include "sweep.cuh"

/// A block's place among those of its part, and the part's elements.
template <class P>
struct Part {
  using Index = typename P::Index;
  Index block = blockIdx.x, number, first, end;

  DEVICE explicit Part(const P& p)
      : number(peel(block, p.parts)),
        first(number * p.part_length),
        end(smaller<Index>(first + p.part_length, p.length)) {}
};

/// Combines the values at `first`, `first + step`, ...
template <class Combine, class In, class P, class Index, class At>
DEVICE auto combine_run(const P& p, Index first, Index end, Index step, At at) {
  auto total = splat<In::kWidth>(Combine::template identity<typename In::Value>());
  sweep<In>(p, first, end, step, at,
            [&](Index, const auto& values) { accumulate<Combine>(total, values); });
  return total;
}

/// Reduces along the contiguous axis. `In` is indexed by (row, element), `Out` by (part, row).
template <class Combine, class In, class Out, class P>
DEVICE void reduce_rows(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Part part(p);
  const Index row = part.block * (P::kThreads / P::kTeam) + threadIdx.x / P::kTeam;
  const int member = threadIdx.x % P::kTeam;
  wait_for_inputs(p);

  const auto total = combine_run<Combine, In, P, Index>(
      p, part.first + member * In::kWidth, row < p.rows ? part.end : 0, P::kTeam * In::kWidth,
      [&](Index i) { return typename In::At{row, i}; });
  const auto result =
      across_threads<Combine, P::kTeam, 1, P::kThreads>(across_lanes<Combine>(total));
  if (row < p.rows && member == 0) finish<Out>(p, {part.number, row, 0}, result);
}

/// Keeps the contiguous axis. `In` is indexed by (row, element, column), `Out` by (part, row,
/// column).
template <class Combine, class In, class Out, class P>
DEVICE void reduce_columns(const P& p) {
  using Index = typename P::Index;
  constexpr int kAcross = P::kThreads / P::kTeam;
  begin_step(p);
  const Part part(p);
  Index row = part.block * kAcross + threadIdx.x % kAcross;
  const Index column = peel(row, p.row_vectors) * In::kWidth;
  const int member = threadIdx.x / kAcross;
  wait_for_inputs(p);

  auto total = combine_run<Combine, In, P, Index>(
      p, part.first + member, row < p.rows ? part.end : 0, P::kTeam,
      [&](Index i) { return typename In::At{row, i, column}; });
  total = across_threads<Combine, P::kTeam, kAcross, P::kThreads>(total);
  if (row < p.rows && member == 0) finish<Out>(p, {part.number, row, column}, total);
}
