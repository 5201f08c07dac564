#pragma once

#include "base/math.h"
#include "cuda/families/wgmma_problem.h"

namespace stoker::cuda {

/// See kernels/product_wgmma.cuh.
struct WgmmaTile {
  int teams, groups, blocks, columns;
  /// The registers that a multiplying thread needs beside its results.
  int held = 0;

  int rows() const { return 64 * groups * blocks; }
  int results() const { return blocks * columns / 2; }
  int sums() const { return results() + held; }
  int warpgroups() const { return teams * groups; }
  int threads() const { return 128 * warpgroups() + (warpgroups() == 2 && sums() > 64 ? 128 : 32); }
  /// How many blocks a multiprocessor has registers for.
  int resident() const {
    if (warpgroups() == 1) return sums() <= 32 ? 3 : sums() <= 120 ? 2 : 1;
    return sums() <= 32 ? 2 : 1;
  }
  /// How many a multiplying thread then has.
  int registers() const {
    return threads() == 384
               ? 232
               : 512 / static_cast<int>(ceil_div(resident() * threads() / 32, 4)) / 8 * 8;
  }
};

/// A tile, how its blocks are launched, and what follows from that for one problem.
struct WgmmaPlan {
  WgmmaTile tile;
  /// How many blocks share the depth, and whether two share their weights.
  int splits;
  bool pairs;
  /// How many blocks a multiprocessor's shared memory is divided among.
  int sharing;

  /// Whether a block takes just over half of it. Blocks that start early go wherever there is room,
  /// and this keeps two from landing together, while smaller neighbours still fit.
  bool spreads = false;

  /// How many groups of a tile's columns are finished under the next tile's main loop.
  int deferred = 0;

  Dim tiles, clusters;
  /// Shared memory starts with barriers, a cluster's inbox, and the epilogues' weights if they are
  /// staged.
  int64_t inbox_bytes, staged_bytes, stages_offset;
  int64_t column_tiles, loaded_rows, weights_offset, stage_bytes, stages, shared_bytes;
  /// Cycles on the busiest multiprocessor.
  double cost;

  int cluster() const { return pairs ? 2 : splits; }
};

/// The plans that suit a problem.
std::vector<WgmmaPlan> wgmma_plans(const Site& site, const WgmmaProblem& problem);

}  // namespace stoker::cuda
