// A thread's walk through an operand.
#pragma once

#include "combine.cuh"

/// Calls `visit(i, values)` for i = `first`, `first + step`, ... with the operand's values at
/// `at(i)`, in batches whose loads are in flight together.
template <class In, class P, class At, class Visit>
DEVICE void sweep(const P& p, typename P::Index first, typename P::Index end,
                  typename P::Index step, At at, Visit visit) {
  constexpr int kBatch = sizeof(typename In::Fetched) <= 16 ? 8 : 4;
#pragma unroll 1
  for (; first < end; first += kBatch * step) {
    typename In::Fetched fetched[kBatch];
    UNROLL for (int i = 0; i < kBatch; ++i) {
      if (first + i * step < end) fetched[i] = In::fetch(p, at(first + i * step));
    }
    UNROLL for (int i = 0; i < kBatch; ++i) {
      if (first + i * step < end)
        visit(first + i * step, In::apply(p, at(first + i * step), fetched[i]));
    }
  }
}

/// Calls `visit(column, value)` for a member's share of a row that a team of threads reads. `In` is
/// indexed by (row, column), and its width divides the length.
template <class In, int kTeam, class P, class Visit>
DEVICE void sweep_row(const P& p, typename P::Index row, typename P::Index length, int member,
                      Visit visit) {
  using Index = typename P::Index;
  sweep<In>(
      p, member * In::kWidth, length, kTeam * In::kWidth,
      [&](Index column) { return typename In::At{row, column}; },
      [&](Index column, const auto& values) {
        UNROLL for (int i = 0; i < In::kWidth; ++i) visit(column + i, values[i]);
      });
}
