// An epilogue alone: each thread takes a few vectors of a row.
#pragma once

#include "scalar.cuh"

template <class Out, class P>
DEVICE void pointwise(const P& p) {
  using Index = typename P::Index;
  begin_step(p);
  const Index first =
      Index(swept(p, blockIdx.x, gridDim.x)) * (P::kThreads * P::kRepeats) + threadIdx.x;
  wait_for_inputs(p);

  Pack<Index, 2> at[P::kRepeats];
  typename Out::Fetched fetched[P::kRepeats];
  UNROLL for (int i = 0; i < P::kRepeats; ++i) {
    at[i][0] = smaller<Index>(first + i * P::kThreads, p.vectors - 1);
    at[i][1] = peel(at[i][0], p.row_vectors) * Out::kWidth;
    fetched[i] = Out::fetch(p, at[i]);
  }
  UNROLL for (int i = 0; i < P::kRepeats; ++i) {
    if (first + i * P::kThreads < p.vectors) Out::apply(p, at[i], fetched[i]);
  }
}
