// Fused attention on Hopper. A block loops over tiles of queries, 64 to a warpgroup, and shares a
// ring of tiles of keys and values that runs on from one to the next. The copy engine fills
// up the slabs of heads with zeros.
#pragma once

#include "attention_products.cuh"

template <class P>
struct AttentionRing {
  static constexpr int kQueries = P::kThreads / 2, kSlabBytes = P::kKeys * 128;
  static constexpr int kKeySlabs = ceil_div(P::kKeySize, 64),
                       kValueSlabs = ceil_div(P::kValueSize, 64);
  static constexpr int kQueryBytes = kKeySlabs * kQueries * 128,
                       kStageBytes = (kKeySlabs + kValueSlabs) * kSlabBytes;
  static constexpr int kControlOffset = 2 * kQueryBytes + P::kStages * kStageBytes;

  struct Item {
    int batch, head, first_query;
  };

  uint32 base = shared_address(shared_memory);

  /// This block's tile of queries number `round`.
  static DEVICE Item item(const P& p, int round) {
    int batch = swept<P, int>(p, blockIdx.x + round * gridDim.x, p.items);
    int tile = peel(batch, p.query_tiles);
    const int head = peel(batch, p.heads);
    // Later queries are more work, so each block should get its share of them.
    int turned = tile + head + batch;
    if constexpr (P::kCausal) tile = peel(turned, p.query_tiles);
    const int first_query = tile * kQueries;
    return {batch, head, first_query};
  }

  DEVICE uint32 queries(int round) const { return base + round % 2 * kQueryBytes; }
  DEVICE uint32 keys(int slot) const { return base + 2 * kQueryBytes + slot * kStageBytes; }
  DEVICE uint32 values(int slot) const { return keys(slot) + kKeySlabs * kSlabBytes; }
  DEVICE Barrier has_keys() const { return {base + kControlOffset}; }
  DEVICE Barrier has_values() const { return has_keys()[P::kStages]; }
  DEVICE uint32* releases() const {
    return reinterpret_cast<uint32*>(shared_memory + kControlOffset + 16 * P::kStages);
  }

  /// Starts this block's load number `round`, if it has one. A round's first brings its queries.
  DEVICE void load(const P& p, int round, int slot) const {
    const int first_key = peel(round, p.key_tiles) * P::kKeys;
    if (blockIdx.x + round * gridDim.x >= p.items) return;
    const auto [batch, head, first_query] = item(p, round);
    const int group = head / P::kGroupSize;
    has_keys()[slot].expect(kKeySlabs * kSlabBytes + (first_key == 0 ? kQueryBytes : 0));
    UNROLL for (int i = 0; i < kKeySlabs; ++i) {
      if (first_key == 0)
        load_box(queries(round) + i * kQueries * 128, &p.q, has_keys()[slot], 64 * i, first_query,
                 head, batch);
      load_box(keys(slot) + i * kSlabBytes, &p.k, has_keys()[slot], 64 * i, first_key, group,
               batch);
    }
    has_values()[slot].expect(kValueSlabs * kSlabBytes);
    UNROLL for (int i = 0; i < kValueSlabs; ++i) load_box(
        values(slot) + i * kSlabBytes, &p.v, has_values()[slot], 64 * i, first_key, group, batch);
  }

  /// The last warp to be done with a stage refills it, so that none waits for another.
  DEVICE void release(const P& p, int number, int slot) const {
    constexpr int kWarps = P::kThreads / 32;
    if (elect_one() && atomicInc(releases() + slot, kWarps - 1) == kWarps - 1)
      load(p, number + p.stages, slot);
    __syncwarp();
  }
};

/// Adds one stage's keys and values to a warpgroup's sums.
template <class P, class Softmax>
DEVICE void attend(const P& p, const AttentionRing<P>& ring, Softmax& softmax, uint32 queries,
                   int first_key, int slot, int parity, bool has_queries, bool is_unbiased) {
  softmax.fetch_bias(p, first_key);
  ring.has_keys()[slot].wait(parity);
  float scores[P::kKeys / 2];
  multiply_keys<P, AttentionRing<P>::kQueries>(scores, queries, ring.keys(slot));
  if (has_queries) softmax.absorb(p, first_key, scores, is_unbiased);
  ring.has_values()[slot].wait(parity);
  multiply_values<P>(softmax, scores, ring.values(slot));
}

template <class Bias, class Out, class P>
DEVICE void attention_wgmma(const P& p) {
  using Ring = AttentionRing<P>;
  constexpr int kKeys = P::kKeys;
  begin_step(p);
  const Ring ring;
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (threadIdx.x < 2 * P::kStages) ring.has_keys()[threadIdx.x].init(1);
  if (threadIdx.x < P::kStages) ring.releases()[threadIdx.x] = 0;
  if (threadIdx.x == 32) prefetch(&p.q), prefetch(&p.k), prefetch(&p.v);
  publish_barriers();
  __syncthreads();
  wait_for_inputs(p);
  if (warp < p.stages && elect_one()) ring.load(p, warp, warp);
  __syncwarp();

  using Mask = KeyMask<Bias, P>;
  Mask mask;
  const auto fetch_mask = [&](int round, int tile) {
    const auto item = Ring::item(p, round);
    mask.fetch(p, item.batch, item.head, tile * kKeys);
  };
  if (p.keys > 0) fetch_mask(0, 0);

  int number = 0, slot = 0, parity = 0;
#pragma unroll 1
  for (int round = 0; blockIdx.x + round * gridDim.x < p.items; ++round) {
    const auto [batch, head, first_query] = Ring::item(p, round);
    const bool has_queries = first_query + warp * 16 < p.queries;
    OnlineSoftmax<Bias, Out, kKeys, 64 * Ring::kValueSlabs, P> softmax(batch, head,
                                                                       first_query + warp * 16);
#pragma unroll 1
    for (int tile = 0; tile < p.key_tiles.value; ++tile) {
      const auto kind = mask.judge(p, tile == 0);
      if (tile + 1 < p.key_tiles.value) {
        mask.fetch(p, batch, head, (tile + 1) * kKeys);
      } else if (p.keys > 0 && blockIdx.x + (round + 1) * gridDim.x < p.items) {
        fetch_mask(round + 1, 0);
      }
      if (kind != Mask::Tile::hidden &&
          (!P::kCausal || tile * kKeys < keys_seen(p, first_query + warp / 4 * 64 + 63))) {
        attend(p, ring, softmax, ring.queries(round) + warp / 4 * 64 * 128, tile * kKeys, slot,
               parity, has_queries, kind == Mask::Tile::unbiased);
      } else {
        ring.has_keys()[slot].wait(parity);
        ring.has_values()[slot].wait(parity);
      }
      ring.release(p, number++, slot);
      if (++slot == p.stages) slot = 0, parity ^= 1;
    }
    if (has_queries) softmax.finish(p);
  }
}
