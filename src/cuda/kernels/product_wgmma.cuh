// Products and convolutions on Hopper. A block loops over tiles. One thread feeds a ring of stages,
// and a team of `P::kGroups` warpgroups multiplies them, each `P::kBlocks` blocks of 64 rows. Two
// teams take tiles in turn, so that one's epilogue runs under the other's main loop.
#pragma once

#include "wgmma_finish.cuh"

/// Tells the producers that this warp is done with a stage.
template <class P>
DEVICE void release_stage(const Pipeline<P>& pipeline, int slot) {
  const int lane = threadIdx.x % 32;
  if constexpr (P::kPair) {
    if (lane < 2) Barrier{in_block(pipeline.empty()[slot].address, lane)}.arrive_remote();
  } else if (lane == 0) {
    pipeline.empty()[slot].arrive();
  }
}

/// Leaves the last step's instructions in flight, and returns its slot.
template <class P>
DEVICE int multiply_stages(const P& p, const Pipeline<P>& pipeline, Ring ring, int group,
                           float (&sums)[P::kBlocks][P::kTileN / 2]) {
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < pipeline.steps; ++step, ring.advance(p.stages)) {
    const uint32 stage = pipeline.stage(p, ring.slot);
    const uint64 left =
        tile_descriptor<P::kRowBytes>(stage + group * P::kBlocks * 64 * P::kRowBytes);
    const uint64 right = tile_descriptor<P::kRowBytes>(stage + p.weights_offset);
    pipeline.full()[ring.slot].wait(ring.parity);
    wgmma_begin();
    UNROLL for (int tap = 0; tap < P::kStepTaps; ++tap) {
      // In a halo, a tap's rows are the first tap's from further on. Descriptors count 16 bytes.
      const int shift =
          tap / P::kTapsAcross * p.tap_rows_down + tap % P::kTapsAcross * p.tap_rows_across;
      UNROLL for (int k = 0; k < P::kRowBytes / 32; ++k) {
        UNROLL for (int block = 0; block < P::kBlocks; ++block) {
          wgmma<typename P::Operand>(
              sums[block], left + uint32((shift + block * 64) * (P::kRowBytes / 16) + 2 * k),
              right + tap * P::kTileN * (P::kRowBytes / 16) + 2 * k, step > 0 || tap > 0 || k > 0);
        }
      }
    }
    wgmma_commit();
    wgmma_wait<1>();
    if (step > 0) release_stage(pipeline, previous);
    previous = ring.slot;
  }
  return previous;
}

/// The same, with the left operand passed through `In` on its way from the stage to registers. A
/// lane takes 8 adjacent elements, so the weights' depth is interleaved as their columns are.
template <class In, class P>
DEVICE int multiply_computed(const P& p, const Pipeline<P>& pipeline, Ring ring, int first_row,
                             int thread, float (&sums)[P::kBlocks][P::kTileN / 2]) {
  using Vector = Raw<typename P::Operand, 8>;
  constexpr int kRuns = P::kTileK / 32;
  const auto depth_of = [&](int step, int run) {
    return (pipeline.first_step + step) * P::kTileK + run * 32 + thread % 4 * 8;
  };
  const auto at = [&](int step, int i) {
    const int depth = depth_of(step, i / 2);
    return typename In::At{smaller(first_row + tile_row<P>(thread, 0, i % 2), p.rows - 1),
                           depth < p.depth ? depth : 0};
  };
  typename In::Fetched fetched[2 * kRuns];
  UNROLL for (int i = 0; i < 2 * kRuns; ++i) fetched[i] = In::fetch(p, at(0, i));

  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < pipeline.steps; ++step, ring.advance(p.stages)) {
    const uint32 stage = pipeline.stage(p, ring.slot);
    pipeline.full()[ring.slot].wait(ring.parity);
    Vector vectors[2 * kRuns];
    UNROLL for (int i = 0; i < 2 * kRuns; ++i) {
      const int offset =
          tile_row<P>(thread, 0, i % 2) * P::kRowBytes + i / 2 * 64 + thread % 4 * 16;
      const auto given =
          read<Vector>(shared_memory + (stage - pipeline.base) + swizzled<P::kRowBytes>(offset));
      const auto values = In::apply(p, at(step, i), fetched[i], given.template as<float>());
      vectors[i] = depth_of(step, i / 2) < p.depth ? Vector::from(values) : Vector{};
    }
    UNROLL for (int i = 0; i < 2 * kRuns; ++i) fetched[i] = In::fetch(p, at(step + 1, i));

    const uint64 right = tile_descriptor<P::kRowBytes>(stage + p.weights_offset);
    wgmma_begin();
    UNROLL for (int k = 0; k < 2 * kRuns; ++k) {
      const auto &upper = vectors[k / 2 * 2].bits, &lower = vectors[k / 2 * 2 + 1].bits;
      const int word = k % 2 * 2;
      const Pack<uint32, 4> left = {upper[word], lower[word], upper[word + 1], lower[word + 1]};
      wgmma<typename P::Operand>(sums[0], left, right + 2 * k, step > 0 || k > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    if (step + 1 < pipeline.steps) release_stage(pipeline, ring.slot);
    previous = ring.slot;
  }
  return previous;
}

template <class In, class Finish, class P>
DEVICE void consume(const P& p, const Pipeline<P>& pipeline, int warp) {
  const int team = warp / (4 * P::kGroups), group = warp / 4 % P::kGroups;
  const int thread = threadIdx.x % (128 * P::kGroups);
  int turns = 0;
  Ring ring;
  const auto skip_tile = [&] {
    int laps = ring.slot + pipeline.steps;
    ring.slot = peel(laps, p.stage_count);
    ring.parity ^= laps & 1;
  };
  if (team == 1) skip_tile();
  wait_for_inputs(p);

  for (int tile = pipeline.first_tile + team * pipeline.tile_stride; tile < p.tiles;
       tile += P::kTeams * pipeline.tile_stride) {
    const int2 corner = pipeline.corner(p, tile);
    Finish finish(p, pipeline, corner, thread);
    if constexpr (P::kTeams == 2) pipeline.turn()[team].wait((turns++ ^ team ^ 1) & 1);

    float sums[P::kBlocks][P::kTileN / 2];
    int last;
    if constexpr (kSame<In, None>) {
      last = multiply_stages(p, pipeline, ring, group, sums);
    } else {
      last = multiply_computed<In>(p, pipeline, ring, corner.x, thread, sums);
    }
    if (P::kTeams == 2 && threadIdx.x % 32 == 0) pipeline.turn()[team ^ 1].arrive();
    wgmma_wait<0>();
    UNROLL for (int block = 0; block < P::kBlocks; ++block) pin(sums[block]);
    if constexpr (!P::kSplit) release_stage(pipeline, last);

    finish.run(p, sums);
    if constexpr (P::kSplit) break;
    UNROLL for (int i = 0; i < P::kTeams; ++i) skip_tile();
  }
}

/// `In`, unless None, and `Out` are indexed by (row, column).
template <class In, class Out, class P>
DEVICE void product_wgmma(const P& p) {
  constexpr int kTeamWarps = 4 * P::kGroups, kConsumerWarps = P::kTeams * kTeamWarps;
  // A producer with a whole warpgroup hands its registers to the others.
  constexpr bool kMovesRegisters = P::kThreads == 32 * kConsumerWarps + 128;
  begin_step(p);
  const Pipeline<P> pipeline(p);
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  if (threadIdx.x < p.stages) {
    pipeline.full()[threadIdx.x].init(1);
    pipeline.empty()[threadIdx.x].init(kTeamWarps * (P::kPair ? 2 : 1));
  }
  if (threadIdx.x < 3) pipeline.turn()[threadIdx.x].init(threadIdx.x < 2 ? kTeamWarps : 1);
  if (threadIdx.x == P::kThreads - 1) prefetch(p.first_source().weights);
  publish_barriers();
  __syncthreads();
  if constexpr (P::kSplit || P::kPair) {
    cluster_arrive();
    cluster_wait();
  }

  if (warp >= kConsumerWarps) {
    if constexpr (kMovesRegisters) give_up_registers<40>();
    if (warp == kConsumerWarps && elect_one()) feed(p, pipeline);
  } else {
    if constexpr (kMovesRegisters) take_registers<232>();
    if constexpr (P::kSplit) {
      consume<In, SplitFinish<Out, P>>(p, pipeline, warp);
    } else {
      consume<In, DirectFinish<Out, P>>(p, pipeline, warp);
    }
  }
  if constexpr (P::kPair) {  // The other block may still be releasing stages here.
    __syncwarp();
    cluster_arrive();
    cluster_wait();
  }
}
