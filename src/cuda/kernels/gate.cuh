// A sum over pixels and two small products in a row, as in a squeeze-and-excite gate. A block takes
// one image and one slice of the results, and has what fits of its weights in registers before it
// waits.
#pragma once

#include "combine.cuh"
#include "ptx_mma.cuh"

/// 16 rows by 32 columns of weights. The product doesn't mind the order of its depth, so each lane
/// simply takes 8 adjacent columns, of the weights and of the vector.
template <class Operand>
struct WeightBlock {
  Pack<uint32, 4> upper, lower;

  DEVICE void load(const Operand* corner, int pitch) {
    const Operand* mine = corner + threadIdx.x % 32 / 4 * pitch + threadIdx.x % 4 * 8;
    upper = read<Pack<uint32, 4>, true>(mine);
    lower = read<Pack<uint32, 4>, true>(mine + 8 * pitch);
  }

  /// A lane's upper and lower rows' sums are `sums[0]` and `sums[2]`.
  DEVICE void multiply(float* sums, const Operand* vector) const {
    mma_vectors<Operand>(sums, upper, lower, read<Pack<uint32, 4>>(vector + threadIdx.x % 4 * 8));
  }
};

/// `In` is indexed by (image, part, channel). The epilogues are indexed by (image, column).
template <class In, class Pooled, class Hidden, class Out, class P>
DEVICE void gate(const P& p) {
  using Index = typename P::Index;
  using Operand = typename P::Operand;
  constexpr int kWarps = P::kThreads / 32;
  constexpr int kInRuns = ceil_div(P::kInputs, 32), kHiddenRuns = ceil_div(P::kHidden, 32);
  constexpr int kHiddenBlocks = ceil_div(P::kHidden, 16), kOutBlocks = ceil_div(P::kOutputs, 16);
  constexpr int kWarpRuns = ceil_div(kInRuns, kWarps),
                kWarpBlocks = ceil_div(kOutBlocks, kWarps * P::kSlices);
  __shared__ Pack<Operand, 32 * kInRuns> pooled;
  __shared__ Pack<Operand, 32 * kHiddenRuns> hidden;
  __shared__ float parts[kWarps][16 * kHiddenBlocks];
  begin_step(p);
  const Index image = blockIdx.x / P::kSlices;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const auto out_block = [&](int i) {
    return (i * kWarps + warp) * P::kSlices + blockIdx.x % P::kSlices;
  };
  const auto out_column = [&](int i) { return Index(out_block(i) * 16 + lane / 4 + lane % 2 * 8); };

  WeightBlock<Operand> first[kWarpRuns][kHiddenBlocks], second[kWarpBlocks][kHiddenRuns];
  UNROLL for (int i = 0; i < kWarpRuns * kHiddenBlocks; ++i) {
    const int run = i / kHiddenBlocks * kWarps + warp, block = i % kHiddenBlocks;
    if (run < kInRuns)
      first[i / kHiddenBlocks][block].load(p.first_weights + (block * 16 * kInRuns + run) * 32,
                                           32 * kInRuns);
  }
  const auto load_second = [&] {
    UNROLL for (int i = 0; i < kWarpBlocks * kHiddenRuns; ++i) {
      const int block = out_block(i / kHiddenRuns), run = i % kHiddenRuns;
      if (block < kOutBlocks)
        second[i / kHiddenRuns][run].load(p.second_weights + (block * 16 * kHiddenRuns + run) * 32,
                                          32 * kHiddenRuns);
    }
  };
  if constexpr (P::kHoldsSecond) load_second();
  if (threadIdx.x < 32 * kInRuns - P::kInputs) pooled[P::kInputs + threadIdx.x] = {};
  wait_for_inputs(p);
  const auto hidden_extras =
      Hidden::fetch(p, {image, threadIdx.x < P::kHidden ? Index(threadIdx.x) : 0});
  typename Out::Fetched extras[kWarpBlocks];
  UNROLL for (int i = 0; i < kWarpBlocks; ++i) extras[i] =
      Out::fetch(p, {image, smaller<Index>(out_column(i), P::kOutputs - 1)});

  UNROLL for (int start = 0; start < P::kInputs; start += P::kThreads / P::kTeam * In::kWidth) {
    const Index channel = start + threadIdx.x / P::kTeam * In::kWidth;
    Pack<float, In::kWidth> total = {};
    if (channel < P::kInputs) {
#pragma unroll 8
      for (Index part = threadIdx.x % P::kTeam; part < p.parts; part += P::kTeam) {
        accumulate<combine::sum>(total, evaluate<In>(p, {image, part, channel}));
      }
    }
    total = across_threads<combine::sum, P::kTeam>(total);
    if (channel < P::kInputs && threadIdx.x % P::kTeam == 0) {
      write(&pooled[channel],
            Raw<Operand, In::kWidth>::from(finish<Pooled>(p, {image, channel}, total)));
    }
  }
  __syncthreads();

  UNROLL for (int block = 0; block < kHiddenBlocks; ++block) {
    float sums[4] = {};
    UNROLL for (int i = 0; i < kWarpRuns; ++i) {
      if (i * kWarps + warp < kInRuns)
        first[i][block].multiply(sums, &pooled[(i * kWarps + warp) * 32]);
    }
    if (lane % 4 < 2)
      parts[warp][block * 16 + lane / 4 + lane % 2 * 8] = lane % 2 == 0 ? sums[0] : sums[2];
  }
  if constexpr (!P::kHoldsSecond) load_second();
  __syncthreads();

  if (threadIdx.x < 32 * kHiddenRuns) {
    Pack<float, 1> total = {};
    if (threadIdx.x < P::kHidden) {
      UNROLL for (int from = 0; from < smaller(kWarps, kInRuns); ++from) total[0] +=
          parts[from][threadIdx.x];
      total = Hidden::apply(p, {image, Index(threadIdx.x)}, hidden_extras, total);
    }
    hidden[threadIdx.x] = to<Operand>(total[0]);
  }
  __syncthreads();

  UNROLL for (int i = 0; i < kWarpBlocks; ++i) {
    if (out_block(i) >= kOutBlocks) break;
    float sums[4] = {};
    UNROLL for (int run = 0; run < kHiddenRuns; ++run) second[i][run].multiply(sums,
                                                                               &hidden[run * 32]);
    if (lane % 4 < 2 && out_column(i) < P::kOutputs) {
      Out::apply(p, {image, out_column(i)}, extras[i], {lane % 2 == 0 ? sums[0] : sums[2]});
    }
  }
}
