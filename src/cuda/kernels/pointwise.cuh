// Epilogues alone, each with some of the blocks. A thread takes `kRepeats` vectors. A row is `kRun`
// vectors long, and then neighbouring threads go down the next axis, so that a transposition reads
// and writes whole sectors.
#pragma once

#include "scalar.cuh"

template <class P>
class Pointwise {
 public:
  using Index = typename P::Index;

  DEVICE explicit Pointwise(const P& p) : p_(p), block_(swept(p, blockIdx.x, gridDim.x)) {
    begin_step(p);
    wait_for_inputs(p);
  }

  /// Gives the next `blocks` to `Out`.
  template <class Out, int kRepeats, int kRun, class Height, class RowRuns>
  DEVICE Pointwise& then(Index blocks, Index vectors, Index columns, const Height& height,
                         const RowRuns& row_runs) {
    const Index block = block_;
    block_ -= blocks;
    if (block < 0 || block >= blocks) return *this;

    const Index first = block * (P::kThreads * kRepeats) + threadIdx.x;
    Pack<Index, 3> at[kRepeats];
    bool is_real[kRepeats];
    typename Out::Fetched fetched[kRepeats];
    UNROLL for (int i = 0; i < kRepeats; ++i) {
      Index rest = smaller<Index>(first + i * P::kThreads, vectors - 1);
      const Index within = peel(rest, FixedDivisor<Index, kRun>()), down = peel(rest, height);
      const Index column = (peel(rest, row_runs) * kRun + within) * Out::kWidth;
      is_real[i] = first + i * P::kThreads < vectors && (kRun == 1 || column < columns);
      at[i] = {rest, down, kRun == 1 || is_real[i] ? column : 0};
      fetched[i] = Out::fetch(p_, at[i]);
    }
    UNROLL for (int i = 0; i < kRepeats; ++i) {
      if (is_real[i]) Out::apply(p_, at[i], fetched[i]);
    }
    return *this;
  }

 private:
  const P& p_;
  /// Counted from the first that is still to be given out.
  Index block_;
};
