// Products and convolutions on Hopper. A block loops over tiles. One thread feeds a ring of stages,
// and a team of `P::kGroups` warpgroups multiplies them, each `P::kBlocks` blocks of 64 rows. Two
// teams take tiles in turn, so that one's epilogue runs under the other's main loop. A lone team
// can keep `P::kDeferred` groups of a tile's sums in registers, and finish them under the next
// tile's.
#pragma once

#include "wgmma_finish.cuh"

template <class In, class Finish, class P>
DEVICE void consume(const P& p, const Pipeline<P>& pipeline, int warp) {
  const int team = warp / (4 * P::kGroups), group = warp / 4 % P::kGroups;
  const int thread = threadIdx.x % (128 * P::kGroups);
  int turns = 0;
  Stages<P> stages{p, pipeline};
  if (team == 1) stages.skip_tile();
  if constexpr (P::kStagesWeights) pipeline.delivered().wait(0);
  wait_for_inputs(p);

  typename P::Sum deferred[P::kBlocks][P::kTileN / 2] = {};
  auto earlier = [&] {
    if constexpr (P::kDeferred > 0)
      return Finish(p, pipeline, {p.rows, 0}, thread);
    else
      return None{};
  }();
  for (int tile = pipeline.first_tile + team * pipeline.tile_stride; tile < p.tiles;
       tile += P::kTeams * pipeline.tile_stride) {
    typename P::Sum sums[P::kBlocks][P::kTileN / 2];
    // Left unset, the sums would seem to be in use from one tile to the next.
    if constexpr (P::kSequelSteps > 0 || P::kSlices > 1) memset(sums, 0, sizeof(sums));
    const auto multiply = [&](int step) { multiply_stage(p, stages, group, step == 0, sums); };
    if constexpr (P::kDeferred > 0) earlier.catch_up(p, deferred, multiply);
    const int2 corner = pipeline.corner(p, tile);
    Finish finish(p, pipeline, corner, thread);
    if constexpr (P::kTeams == 2) pipeline.turn()[team].wait((turns++ ^ team ^ 1) & 1);

    if constexpr (kSame<In, None> && P::kPieces == 1) {
#pragma unroll 1
      for (int step = P::kDeferred; step < pipeline.steps; ++step) multiply(step);
    } else {
      multiply_computed<In>(p, stages, corner.x, thread, sums);
    }
    if (P::kTeams == 2 && threadIdx.x % 32 == 0) pipeline.turn()[team ^ 1].arrive();
    wgmma_wait<0>();
    UNROLL for (int block = 0; block < P::kBlocks; ++block) pin(sums[block]);

    const bool is_last = P::kSplit || tile + P::kTeams * pipeline.tile_stride >= p.tiles;
    finish.run(p, stages, sums, is_last);
    if (is_last) break;
    if constexpr (P::kTeams == 2) stages.skip_tile();
    if constexpr (P::kDeferred > 0) {
      earlier = finish;
      UNROLL for (int i = 0; i < P::kBlocks * P::kTileN / 2; ++i)
          deferred[i % P::kBlocks][i / P::kBlocks] = sums[i % P::kBlocks][i / P::kBlocks];
    }
  }
}

/// `In`, unless None, is indexed by (row, column). `Finish` is given each tile's sums.
template <class In, class Finish, class P>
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
    if (warp == kConsumerWarps && elect_one()) feed<Finish>(p, pipeline);
  } else {
    if constexpr (kMovesRegisters) take_registers<232>();
    consume<In, Finish>(p, pipeline, warp);
  }
}
