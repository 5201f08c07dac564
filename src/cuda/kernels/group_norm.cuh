// Normalize over an image's pixels, for each group of adjacent channels. A block takes one part of
// the pixels, and a slab of `P::kGroups` groups. Moments are taken about a group's first element,
// so that their difference doesn't cancel where the mean is large.
#pragma once

#include "ptx_hopper.cuh"
#include "sweep.cuh"

/// `In`, `Pivot` and `Out` are indexed by (image, pixel, channel), and `Sums` by (part, image,
/// group, moment). Without `Sums`, the parts are a cluster's and it does everything. Otherwise one
/// step stores the moments there, and another, with `Out`, loads them.
template <class In, class Pivot, class Sums, class Out, class P>
class GroupNorm {
 public:
  using Index = typename P::Index;
  using Moments = Pack<float, 2>;

  DEVICE explicit GroupNorm(const P& p) : p_(p), image_(swept(p, blockIdx.x, gridDim.x)) {
    part_ = peel(image_, p.parts);
    const Index first_group = peel(image_, p.slabs) * P::kGroups;
    group_ = first_group + threadIdx.x / P::kTeam;
    channel_ = first_group * P::kGroupSize + threadIdx.x % kAcross * kWidth;
    const bool is_real = threadIdx.x < kDown * kAcross && channel_ < p.channels;
    first_ = part_ * p.part_pixels + threadIdx.x / kAcross;
    end_ = is_real ? smaller<Index>((part_ + 1) * p.part_pixels, p.pixels) : 0;
    if (!is_real) channel_ = 0;
  }

  DEVICE void run() {
    begin_step(p_);
    if constexpr (P::kCluster > 1) {
      if (threadIdx.x == 0) arrived().init(1);
      publish_barriers();
      cluster_arrive();
    }
    wait_for_inputs(p_);
    UNROLL for (int i = 0; i < kWidth; ++i) {
      const Index leader = (channel_ + i) / P::kGroupSize * P::kGroupSize;
      pivots_[i] = P::kCenter ? evaluate<Pivot>(p_, {image_, 0, leader})[0] : 0;
    }

    if constexpr (kSame<Out, None>) {
      const Moments total = measure();
      if (has_group() && member() == 0) finish<Sums>(p_, {part_, image_, group_, 0}, total);
    } else if constexpr (kSame<Sums, None>) {
      const Moments total = measure();
      normalize([&] { return across_cluster(total); });
    } else {
      normalize([&] { return stored_total(); });
    }
  }

 private:
  static constexpr int kWidth = In::kWidth, kBatch = 4;
  /// Threads lie across a slab's vectors, and then down its pixels.
  static constexpr int kAcross = P::kGroups * P::kGroupSize / kWidth, kDown = P::kThreads / kAcross;
  using Values = Pack<float, kWidth>;

  /// To add up moments, threads form a team for each group instead.
  DEVICE bool has_group() const {
    return threadIdx.x / P::kTeam < P::kGroups && group_ * P::kGroupSize < p_.channels;
  }
  static DEVICE int member() { return threadIdx.x % P::kTeam; }
  static DEVICE Moments across_team(const Moments& mine) {
    return across_threads<combine::sum, P::kTeam, 1, P::kThreads>(mine);
  }
  DEVICE typename In::At at(Index pixel) const { return {image_, pixel, channel_}; }

  static DEVICE Barrier arrived() {
    __shared__ uint64 barrier;
    return {shared_address(&barrier)};
  }

  /// The block's share of its team's group.
  DEVICE Moments measure() const {
    __shared__ Moments threads[kWidth][P::kThreads + 1];
    Moments mine[kWidth] = {};
    sweep<In>(
        p_, first_, end_, kDown, [&](Index pixel) { return at(pixel); },
        [&](Index, const Values& values) {
          UNROLL for (int i = 0; i < kWidth; ++i) {
            const float x = values[i] - pivots_[i];
            mine[i] = {mine[i][0] + x, fmaf(x, x, mine[i][1])};
          }
        });
    UNROLL for (int i = 0; i < kWidth; ++i) threads[i][threadIdx.x] = mine[i];
    __syncthreads();
    Moments total = {};
    for (int i = member(); has_group() && i < kDown * P::kGroupSize; i += P::kTeam) {
      const int channel = threadIdx.x / P::kTeam * P::kGroupSize + i % P::kGroupSize;
      accumulate<combine::sum>(
          total, threads[channel % kWidth][i / P::kGroupSize * kAcross + channel / kWidth]);
    }
    return across_team(total);
  }

  DEVICE Moments across_cluster(const Moments& mine) const {
    if constexpr (P::kCluster > 1) {
      __shared__ Pack<float, 4> inbox[P::kGroups][P::kCluster];
      const int team = threadIdx.x / P::kTeam;
      cluster_wait();
      if (threadIdx.x == 0) arrived().expect(sizeof(inbox));
      if (team < P::kGroups && member() < P::kCluster) {
        const Pack<uint32, 4> message = {__float_as_uint(mine[0]), __float_as_uint(mine[1])};
        send(in_block(shared_address(&inbox[team][part_]), member()), message,
             in_block(arrived().address, member()));
      }
      arrived().wait(0);
      Moments total = {};
      UNROLL for (int from = 0; from < P::kCluster; ++from) {
        accumulate<combine::sum>(total, read<Moments>(&inbox[smaller(team, P::kGroups - 1)][from]));
      }
      return total;
    } else {
      return mine;
    }
  }

  DEVICE Moments stored_total() const {
    Moments total = {};
    sweep<Sums>(
        p_, member(), has_group() ? P::kStoredParts : 0, P::kTeam,
        [&](Index part) { return typename Sums::At{part, image_, group_, 0}; },
        [&](Index, const Moments& moments) { accumulate<combine::sum>(total, moments); });
    return across_team(total);
  }

  /// The first pixels are on their way while `whole_group` is worked out.
  template <class Total>
  DEVICE void normalize(Total whole_group) const {
    __shared__ Moments statistics[P::kGroups];
    typename In::Fetched inputs[kBatch];
    typename Out::Fetched extras[kBatch];
    const auto fetch = [&](Index first) {
      UNROLL for (int i = 0; i < kBatch; ++i) {
        const auto place = at(smaller<Index>(first + i * kDown, p_.pixels - 1));
        inputs[i] = In::fetch(p_, place);
        extras[i] = Out::fetch(p_, place);
      }
    };
    fetch(first_);

    const Moments total = whole_group();
    if (threadIdx.x / P::kTeam < P::kGroups && member() == 0) {
      const float share = 1 / (float(p_.pixels) * P::kGroupSize);
      const float mean = P::kCenter ? total[0] * share : 0;
      const float variance = combine::max::of(total[1] * share - mean * mean, 0.0F);
      statistics[threadIdx.x / P::kTeam] = {mean, rsqrtf(variance + float(P::kEpsilon))};
    }
    __syncthreads();
    Values centers, scales;
    UNROLL for (int i = 0; i < kWidth; ++i) {
      const Moments own = statistics[(threadIdx.x % kAcross * kWidth + i) / P::kGroupSize];
      centers[i] = pivots_[i] + own[0];
      scales[i] = own[1];
    }

#pragma unroll 1
    for (Index first = first_; first < end_; first += kBatch * kDown) {
      UNROLL for (int i = 0; i < kBatch; ++i) {
        if (first + i * kDown >= end_) break;
        Values values = In::apply(p_, at(first + i * kDown), inputs[i]);
        UNROLL for (int j = 0; j < kWidth; ++j) values[j] = (values[j] - centers[j]) * scales[j];
        Out::apply(p_, at(first + i * kDown), extras[i], values);
      }
      if (first + kBatch * kDown < end_) fetch(first + kBatch * kDown);
    }
  }

  const P& p_;
  Index image_, part_, group_, channel_, first_, end_;
  Values pivots_;
};
