// The epilogues of the Hopper product: straight from registers, or after a cluster adds its parts.
#pragma once

#include "fragments.cuh"
#include "wgmma_feed.cuh"

/// One vector of 8 results. The four lanes of a quad hold 32 adjacent columns of one row.
///
/// A product can stand in for the norms around it. With `P::kWritesMoments` it writes the sum and
/// the sum of squares of each such group. With `P::kMomentParts` it adds those of another
/// tensor's row, which its epilogue then sees.
template <class Out, class P>
struct Results {
  using Moments = Pack<float, 2>;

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
  static DEVICE int first_column(int lane) { return lane % 4 * (P::kPaired ? 2 : 8); }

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

  static DEVICE typename Out::Fetched fetch(const P& p, int row, int column) {
    return Out::fetch(p, {max(place(p, row), 0), column < p.columns ? column : 0});
  }

  static DEVICE void finish(const P& p, int row, int column, const typename Out::Fetched& fetched,
                            const Pack<float, 8>& sums, const Moments& moments) {
    row = place(p, row);
    const bool is_real = row >= 0 && column < p.columns;
    if constexpr (P::kWritesMoments) {
      Moments mine = {};
      if (is_real) {
        const auto values = Out::apply(p, {row, column}, fetched, sums, moments);
        UNROLL for (int i = 0; i < 8; ++i)
            mine = {mine[0] + values[i], fmaf(values[i], values[i], mine[1])};
      }
      mine = across_threads<combine::sum, 4>(mine);
      if (is_real && threadIdx.x % 4 == 0)
        write(p.moments_out + (row * (p.columns >> 5) + (column >> 5)) * 2, mine);
    } else if (is_real) {
      Out::apply(p, {row, column}, fetched, sums, moments);
    }
  }
};

/// The tile's row that holds a thread's upper or lower results of one of its blocks.
template <class P>
DEVICE int tile_row(int thread, int block, int half) {
  return (thread / 128 * P::kBlocks + block) * 64 + thread / 32 % 4 * 16 + half * 8 +
         thread % 32 / 4;
}

/// Made before the main loop, which hides the first loads. Later ones run a batch ahead of their
/// use.
template <class Out, class P>
class DirectFinish {
 public:
  DEVICE DirectFinish(const P& p, const Pipeline<P>&, int2 corner, int thread)
      : row_(corner.x + tile_row<P>(thread, 0, 0)),
        column_(corner.y + Results<Out, P>::first_column(thread)) {
    UNROLL for (int group = 0; group < kAhead; ++group) fetch(p, group);
    UNROLL for (int i = 0; i < kRows; ++i) parts_[i] = Results<Out, P>::fetch_parts(p, row(i));
    if constexpr (kHasTimeToWait) add_parts();
  }

  DEVICE void run(const P& p, const float (&sums)[P::kBlocks][P::kTileN / 2]) {
    if constexpr (!kHasTimeToWait) add_parts();
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group + kAhead < kGroups) fetch(p, group + kAhead);
      UNROLL for (int i = 0; i < kRows; ++i) {
        Results<Out, P>::finish(p, row(i), column_ + 32 * group, fetched_[group][i],
                                results_of(sums[i / 2], group, i % 2), moments_[i]);
      }
    }
  }

 private:
  static constexpr int kRows = 2 * P::kBlocks, kGroups = P::kTileN / 32;
  static constexpr int kAhead = P::kGroupsAhead;
  /// A team that awaits its turn can add the moments at once, which frees their registers.
  static constexpr bool kHasTimeToWait = P::kTeams == 2 || kRows * P::kMomentParts > 64;

  DEVICE void add_parts() {
    UNROLL for (int i = 0; i < kRows; ++i) moments_[i] = Results<Out, P>::moments(parts_[i]);
  }

  DEVICE int row(int i) const { return row_ + i / 2 * 64 + i % 2 * 8; }
  DEVICE void fetch(const P& p, int group) {
    UNROLL for (int i = 0; i < kRows; ++i) fetched_[group][i] =
        Results<Out, P>::fetch(p, row(i), column_ + 32 * group);
  }

  int row_, column_;
  typename Out::Fetched fetched_[kGroups][kRows];
  typename Results<Out, P>::Parts parts_[kRows];
  Pack<float, 2> moments_[kRows];
};

/// The blocks of a cluster each hold part of the sum. Rows are dealt out among them, and a row's
/// owner adds the parts in the order of rank, so the result is the same every time.
template <class Out, class P>
class SplitFinish {
 public:
  DEVICE SplitFinish(const P& p, const Pipeline<P>& pipeline, int2 corner, int thread)
      : pipeline_(pipeline),
        corner_(corner),
        thread_(thread),
        items_(P::kTileM * kVectors >> p.cluster_shift) {
    const int real_rows = smaller(p.rows - corner.x, P::kTileM);
    const int own_rows =
        (real_rows - pipeline.rank + (1 << p.cluster_shift) - 1) >> p.cluster_shift;
    if (thread == 0) pipeline.delivered().expect(own_rows * P::kTileN * 4 << p.cluster_shift);
    UNROLL for (int i = 0; i < kRounds; ++i) {
      if (item(i) >= items_) break;
      fetched_[i] = Results<Out, P>::fetch(p, row(p, i), column(i));
      parts_[i] = Results<Out, P>::fetch_parts(p, row(p, i));
    }
  }

  DEVICE void run(const P& p, const float (&sums)[P::kBlocks][P::kTileN / 2]) {
    const int blocks = 1 << p.cluster_shift;
    UNROLL for (int i = 0; i < 2 * P::kBlocks; ++i) {
      const int row = tile_row<P>(thread_, i / 2, i % 2);
      if (corner_.x + row >= p.rows) continue;
      const int owner = row & (blocks - 1);
      const int item = (row >> p.cluster_shift) * kVectors + thread_ % 4;
      const uint32 to = in_block(pipeline_.base + offset(pipeline_.rank, item), owner);
      const uint32 barrier = in_block(pipeline_.delivered().address, owner);
      UNROLL for (int group = 0; group < P::kTileN / 32; ++group) {
        const Pack<float, 8> values = results_of(sums[i / 2], group, i % 2);
        send(to + group * 64, &values[0], barrier);
        send(to + group * 64 + kHalfBytes, &values[4], barrier);
      }
    }
    pipeline_.delivered().wait(0);

    UNROLL for (int i = 0; i < kRounds; ++i) {
      if (item(i) >= items_) break;
      Pack<Pack<float, 4>, 2> total = {};
#pragma unroll 2
      for (int from = 0; from < blocks; ++from) {
        const char* part = shared_memory + offset(from, item(i));
        accumulate<combine::sum>(total[0], read<Pack<float, 4>>(part));
        accumulate<combine::sum>(total[1], read<Pack<float, 4>>(part + kHalfBytes));
      }
      Results<Out, P>::finish(p, row(p, i), column(i), fetched_[i], bit_cast<Pack<float, 8>>(total),
                              Results<Out, P>::moments(parts_[i]));
    }
  }

 private:
  static constexpr int kVectors = P::kTileN / 8, kThreads = 128 * P::kGroups;
  static constexpr int kHalfBytes = Pipeline<P>::kInboxBytes / 2;
  /// Enough for a cluster of two. Items come in whole warps.
  static constexpr int kRounds = P::kTileM / 2 * kVectors / kThreads;

  DEVICE int item(int round) const { return round * kThreads + thread_; }
  DEVICE int row(const P& p, int round) const {
    return corner_.x + (item(round) / kVectors << p.cluster_shift) + pipeline_.rank;
  }
  DEVICE int column(int round) const {
    return corner_.y + item(round) % kVectors / 4 * 32 + Results<Out, P>::first_column(thread_);
  }
  DEVICE int offset(int from, int item) const {
    return Pipeline<P>::kInboxOffset + (from * items_ + item) * 16;
  }

  const Pipeline<P>& pipeline_;
  int2 corner_;
  int thread_, items_;
  typename Out::Fetched fetched_[kRounds];
  typename Results<Out, P>::Parts parts_[kRounds];
};
