// Attention's two products on Hopper, for a warpgroup's 64 queries and a tile of `P::kKeys` keys.
// Heads lie in shared memory in swizzled slabs of 64 elements.
#pragma once

#include "online_softmax.cuh"
#include "ptx_wgmma.cuh"

/// A slab of queries has `kQueries` rows.
template <class P, int kQueries>
DEVICE void multiply_keys(float (&scores)[P::kKeys / 2], uint32 queries, uint32 keys) {
  const uint64 left = tile_descriptor<128>(queries), right = tile_descriptor<128>(keys);
  wgmma_begin();
  UNROLL for (int k = 0; k < ceil_div(P::kKeySize, 16); ++k) {
    wgmma<typename P::Operand>(scores, left + k / 4 * kQueries * 8 + k % 4 * 2,
                               right + k / 4 * P::kKeys * 8 + k % 4 * 2, k > 0);
  }
  wgmma_commit();
  wgmma_wait<0>();
  pin(scores);
}

template <class P, class Softmax>
DEVICE void multiply_values(Softmax& softmax, const float (&scores)[P::kKeys / 2], uint32 values) {
  constexpr int kSlabs = ceil_div(P::kValueSize, 64), kSteps = P::kKeys / 16;
  Pack<uint32, 4> weights[P::kWeightParts * kSteps];
  softmax.as_operands(scores, weights);
  const uint64 right = tile_descriptor<128>(values);
  UNROLL for (int i = 0; i < kSlabs; ++i) pin(softmax.sums[i]);
  wgmma_begin();
  UNROLL for (int k = 0; k < P::kWeightParts * kSteps; ++k) {
    UNROLL for (int i = 0; i < kSlabs; ++i) wgmma<typename P::Operand, 1>(
        softmax.sums[i], weights[k], right + i * P::kKeys * 8 + k % kSteps * 128, true);
  }
  wgmma_commit();
  wgmma_wait<0>();
  UNROLL for (int i = 0; i < kSlabs; ++i) pin(softmax.sums[i]);
}
