// Fused attention on Hopper. Each warpgroup takes 64 queries, and the block shares a ring of tiles
// of keys and values. Heads lie in slabs of 64 elements, which the copy engine fills up with zeros.
#pragma once

#include "online_softmax.cuh"
#include "ptx_wgmma.cuh"

template <class Bias, class Out, class P>
DEVICE void attention_wgmma(const P& p) {
  using Operand = typename P::Operand;
  constexpr int kQueries = P::kThreads / 2, kKeys = P::kKeys, kStages = P::kStages;
  constexpr int kKeySlabs = ceil_div(P::kKeySize, 64), kValueSlabs = ceil_div(P::kValueSize, 64);
  constexpr int kQueryBytes = kKeySlabs * kQueries * 128, kSlabBytes = kKeys * 128;
  constexpr int kStageBytes = (kKeySlabs + kValueSlabs) * kSlabBytes;
  begin_step(p);
  int batch = swept(p, blockIdx.x, gridDim.x);
  const int first_query = peel(batch, p.query_tiles) * kQueries, head = peel(batch, p.heads);
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0), tiles = ceil_div(p.keys, kKeys);
  const uint32 queries = shared_address(shared_memory), stages = queries + kQueryBytes;
  const Barrier has_keys{stages + kStages * kStageBytes}, has_values = has_keys[kStages],
                                                          empty = has_values[kStages];

  const auto load_stage = [&](int tile) {
    const int slot = tile % kStages;
    const uint32 to = stages + slot * kStageBytes;
    has_keys[slot].expect(kKeySlabs * kSlabBytes + (tile == 0 ? kQueryBytes : 0));
    UNROLL for (int i = 0; i < kKeySlabs; ++i) {
      if (tile == 0)
        load_box(queries + i * kQueries * 128, &p.q, has_keys, 64 * i, first_query, head, batch);
      load_box(to + i * kSlabBytes, &p.k, has_keys[slot], 64 * i, tile * kKeys, head, batch);
    }
    has_values[slot].expect(kValueSlabs * kSlabBytes);
    UNROLL for (int i = 0; i < kValueSlabs; ++i) {
      load_box(to + (kKeySlabs + i) * kSlabBytes, &p.v, has_values[slot], 64 * i, tile * kKeys,
               head, batch);
    }
  };

  if (threadIdx.x < 3 * kStages)
    has_keys[threadIdx.x].init(threadIdx.x < 2 * kStages ? 1 : P::kThreads / 32);
  if (threadIdx.x == 32) prefetch(&p.q), prefetch(&p.k), prefetch(&p.v);
  publish_barriers();
  __syncthreads();
  wait_for_inputs(p);
  if (warp == 0 && elect_one()) {
    for (int tile = 0; tile < smaller(tiles, kStages); ++tile) load_stage(tile);
  }
  __syncwarp();

  OnlineSoftmax<Bias, Out, kKeys, 64 * kValueSlabs, P> softmax(batch, head,
                                                               first_query + warp * 16);
#pragma unroll 1
  for (int tile = 0; tile < tiles; ++tile) {
    const int slot = tile % kStages, parity = tile / kStages & 1;
    const uint32 keys = stages + slot * kStageBytes, values = keys + kKeySlabs * kSlabBytes;
    softmax.fetch_bias(p, tile * kKeys);
    has_keys[slot].wait(parity);
    float scores[kKeys / 2];
    wgmma_begin();
    UNROLL for (int k = 0; k < ceil_div(P::kKeySize, 16); ++k) {
      wgmma<Operand>(
          scores,
          tile_descriptor<128>(queries + (k / 4 * kQueries + warp / 4 * 64) * 128) + k % 4 * 2,
          tile_descriptor<128>(keys + k / 4 * kSlabBytes) + k % 4 * 2, k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin(scores);
    if (warp == 0 && tile > 0 && tile - 1 + kStages < tiles) {
      empty[(tile - 1) % kStages].wait((tile - 1) / kStages & 1);
      if (elect_one()) load_stage(tile - 1 + kStages);
      __syncwarp();
    }

    Pack<uint32, 4> weights[kKeys / 16];
    softmax.absorb(p, tile * kKeys, scores, weights);
    has_values[slot].wait(parity);
    UNROLL for (int i = 0; i < kValueSlabs; ++i) pin(softmax.sums[i]);
    wgmma_begin();
    UNROLL for (int k = 0; k < kKeys / 16; ++k) {
      UNROLL for (int i = 0; i < kValueSlabs; ++i) {
        wgmma<Operand, 1>(softmax.sums[i], weights[k],
                          tile_descriptor<128>(values + i * kSlabBytes + k * 2048), true);
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
    UNROLL for (int i = 0; i < kValueSlabs; ++i) pin(softmax.sums[i]);
    if (threadIdx.x % 32 == 0) empty[slot].arrive();
  }
  softmax.finish(p);
}
