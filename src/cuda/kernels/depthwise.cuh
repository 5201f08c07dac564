// Two-dimensional depthwise convolution. A thread computes a small tile of results for one vector
// of channels, so each input that it loads serves several taps.
#pragma once

#include "combine.cuh"

template <class In, class Out, class P>
class DepthwiseTile {
 public:
  using Index = typename P::Index;
  static constexpr int kWidth = In::kWidth;
  using Values = Pack<float, kWidth>;
  using Weights = Raw<float, kWidth>[P::kSizeY][P::kSizeX];

  static DEVICE void load_weights(const P& p, Index channel, Weights& weights) {
    UNROLL for (int tap = 0; tap < P::kSizeY * P::kSizeX; ++tap) {
      weights[tap / P::kSizeX][tap % P::kSizeX] =
          read<Raw<float, kWidth>, true>(p.weights + tap * p.channels + channel);
    }
  }

  /// Adds the tile's finished results to `total`.
  static DEVICE void run(const P& p, const In& in, const Weights& weights, Index image, int top,
                         int left, Index channel, Values& total) {
    constexpr int kRows = (P::kTileY - 1) * P::kStrideY + (P::kSizeY - 1) * P::kDilationY + 1;
    constexpr int kColumns = (P::kTileX - 1) * P::kStrideX + (P::kSizeX - 1) * P::kDilationX + 1;
    const int first_y = top * P::kStrideY - p.before_y, first_x = left * P::kStrideX - p.before_x;
    const auto at = [&](int row, int column) {
      return typename In::At{image, first_y + row, first_x + column, channel};
    };

    // The input is plain memory, so what is not fetched reads as the padding's zeros.
    typename In::Fetched fetched[kRows][kColumns] = {};
    const auto fetch_row = [&](int row) {
      UNROLL for (int column = 0; column < kColumns; ++column) {
        if (uint32(first_y + row) < uint32(p.in_height) &&
            uint32(first_x + column) < uint32(p.in_width)) {
          fetched[row][column] = in.fetch(p, at(row, column));
        }
      }
    };
    UNROLL for (int row = 0; row < P::kRowsAhead; ++row) fetch_row(row);
    const auto result_at = [&](int y, int x) {
      return typename Out::At{image, smaller<Index>(top + y, p.out_height - 1),
                              smaller<Index>(left + x, p.out_width - 1), channel};
    };
    typename Out::Fetched extras[P::kTileY][P::kTileX];
    UNROLL for (int i = 0; i < P::kTileY * P::kTileX; ++i) {
      extras[i / P::kTileX][i % P::kTileX] = Out::fetch(p, result_at(i / P::kTileX, i % P::kTileX));
    }

    Values sums[P::kTileY][P::kTileX] = {};
    UNROLL for (int row = 0; row < kRows; ++row) {
      Values inputs[kColumns];
      UNROLL for (int column = 0; column < kColumns; ++column) inputs[column] =
          in.apply(p, at(row, column), fetched[row][column]);
      if (row + P::kRowsAhead < kRows) fetch_row(row + P::kRowsAhead);
      UNROLL for (int y = 0; y < P::kTileY; ++y) {
        const int reach = row - y * P::kStrideY;
        if (reach < 0 || reach % P::kDilationY != 0 || reach / P::kDilationY >= P::kSizeY) continue;
        add_row(sums[y], inputs, weights[reach / P::kDilationY]);
      }
    }

    Pack<float, 2 * P::kTileY * P::kTileX> moments = {};
    UNROLL for (int y = 0; y < P::kTileY; ++y) {
      UNROLL for (int x = 0; x < P::kTileX; ++x) {
        if (top + y >= p.out_height || left + x >= p.out_width) continue;
        const auto result =
            Out::apply(p, {image, top + y, left + x, channel}, extras[y][x], sums[y][x]);
        if constexpr (P::kSums) accumulate<combine::sum>(total, result);
        if constexpr (P::kMoments) {
          float* const pair = &moments[2 * (y * P::kTileX + x)];
          UNROLL for (int i = 0; i < kWidth; ++i) pair[0] += result[i],
              pair[1] += result[i] * result[i];
        }
      }
    }
    if constexpr (P::kMoments) write_moments(p, image, top, left, channel, moments);
  }

 private:
  /// The lanes that share 32 channels, whose moments are added up.
  static constexpr int kLanes = 32 / kWidth;

  /// Adds up the lanes' values, and deals the totals out among them in turn.
  template <int kDistance = 1, int N>
  static DEVICE auto dealt_totals(const Pack<float, N>& values) {
    if constexpr (kDistance == kLanes) {
      return values;
    } else {
      const bool is_odd = (threadIdx.x & kDistance) != 0;
      Pack<float, (N + 1) / 2> halved;
      UNROLL for (int i = 0; i < N; i += 2) {
        const float even = values[i], odd = i + 1 < N ? values[i + 1] : 0;
        halved[i / 2] =
            (is_odd ? odd : even) + __shfl_xor_sync(~0U, is_odd ? even : odd, kDistance);
      }
      return dealt_totals<2 * kDistance>(halved);
    }
  }

  template <int N>
  static DEVICE void write_moments(const P& p, Index image, int top, int left, Index channel,
                                   const Pack<float, N>& moments) {
    const auto totals = dealt_totals(moments);
    UNROLL for (int first = 0; first < N; first += kLanes) {
      const int i = first + threadIdx.x % kLanes;
      const int y = top + i / 2 / P::kTileX, x = left + i / 2 % P::kTileX;
      if (i >= N || y >= p.out_height || x >= p.out_width) continue;
      const Index pixel = (image * p.out_height + y) * p.out_width + x;
      p.moments[(pixel * (p.channels / 32) + channel / 32) * 2 + i % 2] = totals[first / kLanes];
    }
  }

  static DEVICE void add_row(Values* sums, const Values* inputs,
                             const Raw<float, kWidth>* weights) {
    UNROLL for (int tap = 0; tap < P::kSizeX; ++tap) {
      UNROLL for (int x = 0; x < P::kTileX; ++x) {
        const Values& input = inputs[x * P::kStrideX + tap * P::kDilationX];
        UNROLL for (int i = 0; i < kWidth; ++i) sums[x][i] =
            fmaf(input[i], weights[tap].bits[i], sums[x][i]);
      }
    }
  }
};

/// A block takes `P::kAcross` vectors of channels of one part of one image. With `P::kSums`, `Sums`
/// gets the total of that part's results, indexed by (image, part, channel).
template <class In, class Out, class Sums, class P>
DEVICE void depthwise(const P& p) {
  using Index = typename P::Index;
  using Tile = DepthwiseTile<In, Out, P>;
  constexpr int kTeam = P::kThreads / P::kAcross;
  begin_step(p);
  Index image = swept(p, blockIdx.x, gridDim.x);
  const Index channel =
      (peel(image, p.channel_blocks) * P::kAcross + threadIdx.x % P::kAcross) * In::kWidth;
  const int part = peel(image, p.parts), member = threadIdx.x / P::kAcross;
  const bool is_real = channel < p.channels;

  typename Tile::Weights weights;
  Tile::load_weights(p, is_real ? channel : 0, weights);
  wait_for_inputs(p);

  typename Tile::Values total = {};
  const Index end = smaller<Index>((part + 1) * p.part_tiles, p.tiles);
#pragma unroll 1
  for (Index first = part * p.part_tiles; first < end; first += kTeam) {
    // Moments take whole warps, so a thread without a tile then works on one below the image.
    const bool has_tile = is_real && first + member < end;
    if (!P::kMoments && !has_tile) break;
    Index down = has_tile ? first + member : p.tiles;
    const int across = peel(down, p.row_tiles);
    Tile::run(p, In(), weights, image, down * P::kTileY, across * P::kTileX, is_real ? channel : 0,
              total);
  }
  if constexpr (P::kSums) {
    total = across_threads<combine::sum, kTeam, P::kAcross, P::kThreads>(total);
    if (is_real && member == 0) finish<Sums>(p, {image, part, channel}, total);
  }
}
