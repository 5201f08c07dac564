// The epilogues of the Hopper product: straight from registers, or after a cluster adds its parts.
#pragma once

#include "fragments.cuh"
#include "wgmma_multiply.cuh"

/// Writes the sum and the sum of squares of a quad's 32 columns. All its lanes must call it.
DEVICE void write_moments(float* moments, int columns, int row, int column,
                          const Pack<float, 8>& values, bool is_real) {
  Pack<float, 2> mine = {};
  UNROLL for (int i = 0; i < 8; ++i)
      mine = {mine[0] + values[i], fmaf(values[i], values[i], mine[1])};
  mine = across_threads<combine::sum, 4>(mine);
  write_if(is_real & (threadIdx.x % 4 == 0), moments + (row * (columns >> 5) + (column >> 5)) * 2,
           mine);
}

/// One vector of results. The four lanes of a quad hold a group of adjacent columns of one row.
///
/// A product can stand in for the norms around it. With `P::kWritesMoments` it writes the sum and
/// the sum of squares of each such group. With `P::kMomentParts` it adds those of another
/// tensor's row, which its epilogue then sees.
template <class Out, class P>
struct Results {
  using Sums = Pack<typename P::Sum, P::kWidth>;
  using Moments = Pack<float, 2>;
  static constexpr int kGroupColumns = 4 * P::kWidth, kGroups = P::kTileN / kGroupColumns;

  struct Parts {
    Moments mine[P::kMomentParts / 4 + 1];
  };

  static DEVICE Parts fetch_parts(const P& p, int row) {
    Parts parts = {};
    if constexpr (P::kMomentParts > 0) {
      const float* start = p.moments_in + smaller(row, p.rows - 1) * (2 * P::kMomentParts);
      UNROLL for (int first = 0; first < P::kMomentParts; first += 4) {
        const int part = first + threadIdx.x % 4;
        if (first + 4 <= P::kMomentParts || part < P::kMomentParts)
          parts.mine[first / 4] = read<Moments>(start + 2 * part);
      }
    }
    return parts;
  }

  static DEVICE Moments moments(const Parts& parts) {
    if constexpr (P::kMomentParts == 0) return {};
    Moments total = parts.mine[0];
    UNROLL for (int i = 1; i < ceil_div(P::kMomentParts, 4); ++i)
        accumulate<combine::sum>(total, parts.mine[i]);
    return across_threads<combine::sum, 4>(total);
  }

  /// A lane's first column in its quad's group.
  static DEVICE int first_column(int lane) { return lane % 4 * (P::kPaired ? 2 : P::kWidth); }

  /// The result's row for a row of the product, or -1. With a halo, the product's rows are the
  /// pixels of padded images.
  static DEVICE int place(const P& p, int row) {
    if (row >= p.rows) return -1;
    if constexpr (P::kStepTaps > 1) {
      const WindowSource source = p.first_source();
      const int x = peel(row, source.out_width), y = peel(row, source.out_height);
      return x < p.width && y < p.height ? (row * p.height + y) * p.width + x : -1;
    }
    return row;
  }

  template <Loads kLoads = Loads::all>
  static DEVICE void fetch(const P& p, int row, int column, typename Out::Fetched& fetched) {
    fetched = Out::template fetch<kLoads>(
        p, {max(place(p, row), 0), column < p.columns ? column : 0}, fetched);
  }

  /// Returns the epilogue's values as `Kept`. Outside the result they mean nothing.
  template <class Kept = float>
  static DEVICE auto finish(const P& p, int row, int column, const typename Out::Fetched& fetched,
                            const Sums& sums, const Moments& moments) {
    row = place(p, row);
    const bool is_real = (row >= 0) & (column < p.columns);
    const auto kept = Raw<Kept, Out::kWidth>::from(Out::apply(
        p, {max(row, 0), column < p.columns ? column : 0}, fetched, sums, moments, is_real));
    if constexpr (P::kWritesMoments)
      write_moments(p.moments_out, p.columns, row, column, kept.template as<float>(), is_real);
    return kept;
  }
};

/// Takes a vector of results, by its group and its lane's row, and does nothing with it.
struct Discard {
  DEVICE void operator()(int, int, const auto&) const {}
};

/// Made before the main loop, which hides the loads that registers have room for. The others come
/// to L2 meanwhile, and are issued as finished groups make room.
template <class Out, class P>
class DirectFinish {
 public:
  using Sums = typename P::Sum[P::kBlocks][P::kTileN / 2];

  DEVICE DirectFinish(const P& p, const Pipeline<P>&, int2 corner, int thread)
      : row_(corner.x + tile_row<P>(thread, 0, 0)),
        column_(corner.y + Vector::first_column(thread)) {
    fetch<Loads::inputs>(p, 0, P::kInputsAhead);
    fetch<Loads::weights>(p, 0, P::kWeightsAhead);
    fetch<Loads::warm>(p, P::kInputsAhead, kGroups);
    UNROLL for (int i = 0; i < kRows; ++i) parts_[i] = Vector::fetch_parts(p, row(i));
    if constexpr (kHasTimeToWait) add_parts();
  }

  /// Finishes all but the deferred groups, and those too if the tile `is_last`. Each vector
  /// of results also goes to `keep`, as `Kept`.
  template <class Kept = float, class Keep = Discard>
  DEVICE void run(const P& p, Stages<P>& stages, const Sums& sums, bool is_last, Keep keep = {}) {
    stages.release();
    if constexpr (!kHasTimeToWait) add_parts();
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group >= kGroups - P::kDeferred && !is_last) return;
      fetch<Loads::inputs>(p, reached(P::kInputsAhead, group - 1), reached(P::kInputsAhead, group));
      if constexpr (P::kStagesWeights) {
        fetch<Loads::weights>(p, group, group + 1);
      } else {
        fetch<Loads::weights>(p, reached(P::kWeightsAhead, group - 1),
                              reached(P::kWeightsAhead, group));
      }
      finish<Kept>(p, sums, group, keep);
    }
  }

  /// Those of a lane's row number `i`, once `run` has begun.
  DEVICE Pack<float, 2> moments(int i) const { return moments_[i]; }

  /// Finishes the deferred groups, each after a call of `meanwhile(i)`, which hides its loads.
  template <class Work>
  DEVICE void catch_up(const P& p, const Sums& sums, Work meanwhile) {
    UNROLL for (int i = 0; i < P::kDeferred; ++i) {
      const int group = kGroups - P::kDeferred + i;
      fetch<Loads::all>(p, group, group + 1);
      meanwhile(i);
      finish<float>(p, sums, group, Discard{});
    }
  }

 private:
  using Vector = Results<Out, P>;
  static constexpr int kRows = 2 * P::kBlocks, kGroups = Vector::kGroups;
  /// A team that awaits its turn can add the moments at once, which frees their registers.
  static constexpr bool kHasTimeToWait = P::kTeams == 2 || kRows * P::kMomentParts > 64;

  template <class Kept>
  DEVICE void finish(const P& p, const Sums& sums, int group, auto keep) const {
    UNROLL for (int i = 0; i < kRows; ++i) {
      keep(group, i,
           Vector::template finish<Kept>(p, row(i), column(group), fetched_[group][i],
                                         results_of<P::kWidth>(sums[i / 2], group, i % 2),
                                         moments_[i]));
    }
  }

  DEVICE void add_parts() {
    UNROLL for (int i = 0; i < kRows; ++i) moments_[i] = Vector::moments(parts_[i]);
  }

  DEVICE int row(int i) const { return row_ + i / 2 * 64 + i % 2 * 8; }
  DEVICE int column(int group) const {
    constexpr int kSliceGroups = kGroups / P::kSlices;
    return column_ + group / kSliceGroups * P::kSliceStep +
           group % kSliceGroups * Vector::kGroupColumns;
  }

  /// How many groups' loads are issued before `group` is finished.
  static DEVICE constexpr int reached(int ahead, int group) {
    const int least = group < 0 ? 0 : group == 0 ? 1 : 2;
    return (group < 0 ? 0 : group) + (ahead < least ? least : ahead);
  }

  template <Loads kLoads>
  DEVICE void fetch(const P& p, int first, int end) {
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group < first || group >= end) continue;
      UNROLL for (int i = 0; i < kRows; ++i)
          Vector::template fetch<kLoads>(p, row(i), column(group), fetched_[group][i]);
    }
  }

  int row_, column_;
  typename Out::Fetched fetched_[kGroups][kRows];
  typename Vector::Parts parts_[kRows];
  Pack<float, 2> moments_[kRows];
};

/// The blocks of a cluster each hold part of the sum. Rows are dealt out among them, and a row's
/// owner adds the parts in the order of depth, so the result is the same every time.
template <class Out, class P>
class SplitFinish {
 public:
  DEVICE SplitFinish(const P& p, const Pipeline<P>& pipeline, int2 corner, int thread)
      : pipeline_(pipeline),
        corner_(corner),
        thread_(thread),
        items_(P::kTileM * kVectors >> p.split_shift) {
    const int real_rows = smaller(p.rows - corner.x, P::kTileM);
    const int own_rows = (real_rows - pipeline.part + (1 << p.split_shift) - 1) >> p.split_shift;
    if (thread == 0) pipeline.delivered().expect(own_rows * P::kTileN * 4 << p.split_shift);
    UNROLL for (int i = 0; i < kRounds; ++i) {
      if (item(i) >= items_) break;
      Vector::fetch(p, row(p, i), column(i), fetched_[i]);
      parts_[i] = Vector::fetch_parts(p, row(p, i));
    }
  }

  DEVICE void run(const P& p, Stages<P>&, const typename P::Sum (&sums)[P::kBlocks][P::kTileN / 2],
                  bool) {
    const int blocks = 1 << p.split_shift;
    UNROLL for (int i = 0; i < 2 * P::kBlocks; ++i) {
      const int row = tile_row<P>(thread_, i / 2, i % 2);
      if (corner_.x + row >= p.rows) continue;
      const int owner = row & (blocks - 1);
      const int item = (row >> p.split_shift) * kVectors + thread_ % 4;
      const uint32 to = in_block(pipeline_.base + offset(pipeline_.part, item), owner);
      const uint32 barrier = in_block(pipeline_.delivered().address, owner);
      UNROLL for (int group = 0; group < Vector::kGroups; ++group) {
        const auto values = bit_cast<Pack<Pack<uint32, 4>, kPlanes>>(
            results_of<P::kWidth>(sums[i / 2], group, i % 2));
        UNROLL for (int plane = 0; plane < kPlanes; ++plane)
            send(to + group * 64 + plane * kPlaneBytes, values[plane], barrier);
      }
    }
    pipeline_.delivered().wait(0);

    UNROLL for (int i = 0; i < kRounds; ++i) {
      if (item(i) >= items_) break;
      using Four = Pack<typename P::Sum, 4>;
      Pack<Four, kPlanes> total = {};
#pragma unroll 2
      for (int from = 0; from < blocks; ++from) {
        const char* part = shared_memory + offset(from, item(i));
        UNROLL for (int plane = 0; plane < kPlanes; ++plane)
            accumulate<combine::sum>(total[plane], read<Four>(part + plane * kPlaneBytes));
      }
      Vector::finish(p, row(p, i), column(i), fetched_[i], bit_cast<typename Vector::Sums>(total),
                     Vector::moments(parts_[i]));
    }
  }

 private:
  using Vector = Results<Out, P>;
  static constexpr int kVectors = P::kTileN / P::kWidth, kThreads = 128 * P::kGroups;
  /// The inbox has a plane for each four sums of a vector.
  static constexpr int kPlanes = P::kWidth / 4, kPlaneBytes = P::kInboxBytes / kPlanes;
  /// Enough for a cluster of two. Items come in whole warps.
  static constexpr int kRounds = P::kTileM / 2 * kVectors / kThreads;

  DEVICE int item(int round) const { return round * kThreads + thread_; }
  DEVICE int row(const P& p, int round) const {
    return corner_.x + (item(round) / kVectors << p.split_shift) + pipeline_.part;
  }
  DEVICE int column(int round) const {
    return corner_.y + item(round) % kVectors / 4 * Vector::kGroupColumns +
           Vector::first_column(thread_);
  }
  DEVICE int offset(int from, int item) const {
    return Pipeline<P>::kInboxOffset + (from * items_ + item) * 16;
  }

  const Pipeline<P>& pipeline_;
  int2 corner_;
  int thread_, items_;
  typename Out::Fetched fetched_[kRounds];
  typename Vector::Parts parts_[kRounds];
};
