// Fused attention on mma.sync. Each warp takes 16 queries, and the block shares tiles of keys.
#pragma once

#include "online_softmax.cuh"
#include "ptx_mma.cuh"

/// q, k or v: rows of 16-bit elements.
template <class Index>
struct Heads {
  const void* data;
  Index batch_stride, head_stride, row_stride;

  /// Copies `kRows` rows of `kSize` elements to a tile, filling it up with zeros.
  template <int kRows, int kSize, int kPadded, int kThreads>
  DEVICE void copy(char* tile, int batch, int head, int first_row, int rows) const {
    const uint16* start =
        static_cast<const uint16*>(data) + batch * batch_stride + head * head_stride;
    UNROLL for (int first = 0; first < kRows * kPadded / 8; first += kThreads) {
      const int row = (first + threadIdx.x) / (kPadded / 8),
                column = (first + threadIdx.x) % (kPadded / 8) * 8;
      const bool valid = first_row + row < rows && column < kSize;
      if (row < kRows)
        copy_async(tile + (row * (kPadded + 8) + column) * 2,
                   start + (valid ? (first_row + row) * row_stride + column : 0), valid);
    }
  }
};

template <class Bias, class Out, class P>
DEVICE void attention_mma(const P& p) {
  using Operand = typename P::Operand;
  constexpr int kQueries = P::kThreads / 2, kKeys = P::kKeys;
  constexpr int kDepth = (P::kKeySize + 15) / 16 * 16, kValues = (P::kValueSize + 63) / 64 * 64;
  constexpr int kKeyPitch = 2 * kDepth + 16, kValuePitch = 2 * kValues + 16;
  constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);
  begin_step(p);
  int batch = swept(p, blockIdx.x, gridDim.x);
  const int first_query = peel(batch, p.query_tiles) * kQueries, head = peel(batch, p.heads);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const auto copy_stage = [&](char* stage, int first_key) {
    p.k().template copy<kKeys, P::kKeySize, kDepth, P::kThreads>(stage, batch, head, first_key,
                                                                 p.keys);
    p.v().template copy<kKeys, P::kValueSize, kValues, P::kThreads>(stage + kKeys * kKeyPitch,
                                                                    batch, head, first_key, p.keys);
  };
  wait_for_inputs(p);

  // The queries pass through the second stage on their way to registers.
  char* const queries = shared_memory + kStageBytes;
  p.q().template copy<kQueries, P::kKeySize, kDepth, P::kThreads>(queries, batch, head, first_query,
                                                                  p.queries);
  if (p.keys > 0) copy_stage(shared_memory, 0);
  wait_for_copies();
  __syncthreads();
  Pack<uint32, 4> q[kDepth / 16][1];
  UNROLL for (int k = 0; k < kDepth / 16; ++k) {
    q[k][0] =
        load_matrices(queries + (warp * 16 + lane % 16) * kKeyPitch + k * 32 + lane / 16 * 16);
  }

  OnlineSoftmax<Bias, Out, kKeys, kValues, P> softmax(batch, head, first_query + warp * 16);
#pragma unroll 1
  for (int first_key = 0, slot = 0; first_key < p.keys; first_key += kKeys, slot ^= 1) {
    wait_for_copies();
    __syncthreads();
    if (first_key + kKeys < p.keys)
      copy_stage(shared_memory + (slot ^ 1) * kStageBytes, first_key + kKeys);
    const char* keys = shared_memory + slot * kStageBytes;
    const char* values = keys + kKeys * kKeyPitch;

    softmax.fetch_bias(p, first_key);
    float scores[1][kKeys / 2] = {};
    UNROLL for (int k = 0; k < kDepth / 16; ++k)
        multiply_warp<Operand>(scores, q[k], keys + k * 32, kKeyPitch);
    Pack<uint32, 4> weights[kKeys / 16];
    softmax.absorb(p, first_key, scores[0]);
    softmax.as_operands(scores[0], weights);
    UNROLL for (int k = 0; k < kKeys / 16; ++k) {
      UNROLL for (int pair = 0; pair < ceil_div(P::kValueSize, 16); ++pair) {
        const auto m = load_matrices<true>(values + (k * 16 + lane % 16) * kValuePitch + pair * 32 +
                                           lane / 16 * 16);
        float* sums = softmax.sums[pair / 4] + pair % 4 * 8;
        mma<Operand>(sums, weights[k], m[0], m[1]);
        mma<Operand>(sums + 4, weights[k], m[2], m[3]);
      }
    }
  }
  softmax.finish(p);
}
