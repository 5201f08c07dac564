// An epilogue alone: each thread takes a few vectors. A row is `P::kRun` vectors long, and then
// neighbouring threads go down the next axis, so that a transposition reads and writes whole
// sectors.
#pragma once

#include "scalar.cuh"

template <class Out, class P>
DEVICE void pointwise(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Index first =
      Index(swept(p, blockIdx.x, gridDim.x)) * (P::kThreads * P::kRepeats) + threadIdx.x;
  wait_for_inputs(p);

  Pack<Index, 3> at[P::kRepeats];
  bool is_real[P::kRepeats];
  typename Out::Fetched fetched[P::kRepeats];
  UNROLL for (int i = 0; i < P::kRepeats; ++i) {
    Index rest = smaller<Index>(first + i * P::kThreads, p.vectors - 1);
    const Index within = peel(rest, FixedDivisor<Index, P::kRun>()), down = peel(rest, p.height);
    const Index column = (peel(rest, p.row_runs) * P::kRun + within) * Out::kWidth;
    is_real[i] = first + i * P::kThreads < p.vectors && (P::kRun == 1 || column < p.columns);
    at[i] = {rest, down, P::kRun == 1 || is_real[i] ? column : 0};
    fetched[i] = Out::fetch(p, at[i]);
  }
  UNROLL for (int i = 0; i < P::kRepeats; ++i) {
    if (is_real[i]) Out::apply(p, at[i], fetched[i]);
  }
}
