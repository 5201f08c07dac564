// A sum over pixels and two small products in a row, as in a squeeze-and-excite gate. A block takes
// one image and one slice of the results, and has what fits of its weights in registers before it
// waits. With `P::kShares`, an image's blocks are a cluster, and share out its channels too.
#pragma once

#include "ptx_hopper.cuh"
#include "sweep.cuh"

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

/// Gives each block of a cluster a warp's sums of 16 rows.
template <int kCluster>
DEVICE void send_rows(const float* sums, const float* to, Barrier barrier) {
  const int quarter = threadIdx.x % 4, rank = threadIdx.x % 32 / 4;
  Pack<uint32, 4> rows;
  UNROLL for (int i = 0; i < 4; ++i) {
    const int from = (quarter % 2 * 4 + i) * 4;
    const float upper = __shfl_sync(~0U, sums[0], from), lower = __shfl_sync(~0U, sums[2], from);
    rows[i] = __float_as_uint(quarter < 2 ? upper : lower);
  }
  if (rank < kCluster)
    send(in_block(shared_address(to + 4 * quarter), rank), rows, in_block(barrier.address, rank));
}

/// `In` is indexed by (image, part, channel). The epilogues are indexed by (image, column).
template <class In, class Pooled, class Hidden, class Out, class P>
DEVICE void gate(const P& p) {
  using Index = typename P::Index;
  using Operand = typename P::Operand;
  constexpr int kWarps = P::kThreads / 32, kCluster = P::kShares ? P::kSlices : 1;
  constexpr int kInRuns = ceil_div(P::kInputs, 32), kHiddenRuns = ceil_div(P::kHidden, 32);
  constexpr int kHiddenBlocks = ceil_div(P::kHidden, 16), kOutBlocks = ceil_div(P::kOutputs, 16);
  constexpr int kOwnRuns = ceil_div(kInRuns, kCluster);
  // The first product's depth is dealt out to a cluster's blocks, whose warps then split its rows,
  // or else to the warps.
  constexpr int kRunWarps = P::kShares ? 1 : kWarps, kRowWarps = kWarps / kRunWarps;
  constexpr int kWarpRuns = ceil_div(kOwnRuns, kRunWarps);
  constexpr int kWarpRows = ceil_div(kHiddenBlocks, kRowWarps);
  constexpr int kParts = P::kShares ? kCluster : smaller(kWarps, kInRuns);
  constexpr int kWarpBlocks = ceil_div(kOutBlocks, kWarps * P::kSlices);
  __shared__ Pack<Operand, 32 * kOwnRuns> pooled;
  __shared__ Pack<Operand, 32 * kHiddenRuns> hidden;
  __shared__ Pack<float, 16 * kHiddenBlocks> parts[kParts];
  __shared__ uint64 barrier;
  const Barrier arrived{shared_address(&barrier)};
  begin_step(p);
  if constexpr (P::kShares) {
    if (threadIdx.x == 0) arrived.init(1);
    publish_barriers();
    cluster_arrive();
  }
  const Index image = blockIdx.x / P::kSlices;
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, rank = blockIdx.x % kCluster;
  const int first_run = rank * kOwnRuns, own_runs = smaller(kOwnRuns, kInRuns - first_run);
  const auto run_of = [&](int i) { return i * kRunWarps + warp % kRunWarps; };
  const auto hidden_block = [&](int i) { return i * kRowWarps + warp / kRunWarps; };
  const auto out_block = [&](int i) {
    return (i * kWarps + warp) * P::kSlices + blockIdx.x % P::kSlices;
  };
  const auto out_column = [&](int i) { return Index(out_block(i) * 16 + lane / 4 + lane % 2 * 8); };

  WeightBlock<Operand> first[kWarpRuns][kWarpRows], second[kWarpBlocks][kHiddenRuns];
  UNROLL for (int i = 0; i < kWarpRuns * kWarpRows; ++i) {
    const int run = run_of(i / kWarpRows), block = hidden_block(i % kWarpRows);
    if (run < own_runs && block < kHiddenBlocks) {
      first[i / kWarpRows][i % kWarpRows].load(
          p.first_weights + (block * 16 * kInRuns + first_run + run) * 32, 32 * kInRuns);
    }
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
  wait_for_inputs(p);
  const auto hidden_extras =
      Hidden::fetch(p, {image, threadIdx.x < P::kHidden ? Index(threadIdx.x) : 0});
  typename Out::Fetched extras[kWarpBlocks];
  UNROLL for (int i = 0; i < kWarpBlocks; ++i) extras[i] =
      Out::fetch(p, {image, smaller<Index>(out_column(i), P::kOutputs - 1)});

  // A team shares a vector of channels, and `P::kApart` teams read side by side.
  const int member = threadIdx.x / P::kApart % P::kTeam;
  const int vector = threadIdx.x / (P::kTeam * P::kApart) * P::kApart + threadIdx.x % P::kApart;
  UNROLL for (int start = 0; start < 32 * kOwnRuns; start += P::kThreads / P::kTeam * In::kWidth) {
    const int own = start + vector * In::kWidth;
    const Index channel = 32 * first_run + own;
    const bool is_real = own < 32 * kOwnRuns && channel < P::kInputs;
    Pack<float, In::kWidth> total = {};
    sweep<In>(
        p, member, is_real ? p.parts : 0, P::kTeam,
        [&](Index part) { return typename In::At{image, part, channel}; },
        [&](Index, const auto& values) { accumulate<combine::sum>(total, values); });
    total = across_threads<combine::sum, P::kTeam, P::kApart, P::kThreads>(total);
    if (own < 32 * kOwnRuns && member == 0) {
      if (is_real) total = finish<Pooled>(p, {image, channel}, total);
      write(&pooled[own], Raw<Operand, In::kWidth>::from(total));
    }
  }
  __syncthreads();
  if constexpr (P::kShares) {
    cluster_wait();
    if (threadIdx.x == 0) arrived.expect(sizeof(parts));
  }

  UNROLL for (int row = 0; row < kWarpRows; ++row) {
    const int block = hidden_block(row);
    if (block >= kHiddenBlocks) break;
    float sums[4] = {};
    UNROLL for (int i = 0; i < kWarpRuns; ++i) {
      if (run_of(i) < own_runs) first[i][row].multiply(sums, &pooled[run_of(i) * 32]);
    }
    if constexpr (P::kShares) {
      send_rows<kCluster>(sums, &parts[rank][block * 16], arrived);
    } else if (warp < kParts && lane % 4 < 2) {
      parts[warp][block * 16 + lane / 4 + lane % 2 * 8] = lane % 2 == 0 ? sums[0] : sums[2];
    }
  }
  if constexpr (!P::kHoldsSecond) load_second();
  if constexpr (P::kShares) {
    arrived.wait(0);
  } else {
    __syncthreads();
  }

  if (threadIdx.x < 32 * kHiddenRuns) {
    Pack<float, 1> total = {};
    if (threadIdx.x < P::kHidden) {
      UNROLL for (int from = 0; from < kParts; ++from) total[0] += parts[from][threadIdx.x];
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
