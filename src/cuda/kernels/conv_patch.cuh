// Two-dimensional convolution over few channels, on mma.sync. A block keeps its weights in shared
// memory, and for each tile of results loads the patch of input under it once, so taps are only
// offsets into that patch. A max pool can follow while the results are still on the chip.
#pragma once

#include "fragments.cuh"
#include "ptx_mma.cuh"

/// `In`, `Out` and `Pooled` are indexed by (image, y, x, channel). Without a pool, `Pooled` is None
/// and the pool's window is 1 x 1.
template <class In, class Out, class Pooled, class P>
class PatchConv {
 public:
  using Index = typename P::Index;
  using Operand = typename P::Operand;

  static DEVICE void run(const P& p) {
    begin_step(p);
    Index first_tile = blockIdx.x;
    const int first_channel = peel(first_tile, p.column_tiles) * P::kTileN;
    const char* weights =
        reinterpret_cast<const char*>(p.weights) + first_channel * P::kWeightPitch;
    for (int i = threadIdx.x * 16; i < kWeightBytes; i += P::kThreads * 16)
      copy_async(shared_memory + i, weights + i);
    wait_for_inputs(p);

    Patch patch;
    if constexpr (kIsOneBatch) patch.fetch(p, corner_of(p, first_tile, first_channel), threadIdx.x);
#pragma unroll 1
    for (Index tile = first_tile; tile < p.tiles; tile += p.tile_stride) {
      const Corner corner = corner_of(p, tile, first_channel);
#pragma unroll 1
      for (int first = 0; first < kItems; first += kBatch * P::kThreads) {
        if constexpr (!kIsOneBatch) patch.fetch(p, corner, first + threadIdx.x);
        patch.commit(p, corner, first + threadIdx.x);
      }
      if (kIsOneBatch && tile + p.tile_stride < p.tiles)
        patch.fetch(p, corner_of(p, tile + p.tile_stride, first_channel), threadIdx.x);
      wait_for_copies();
      __syncthreads();
#pragma unroll 1
      for (int first = threadIdx.x / 32 * kWarpPixels; first < kPixels;
           first += P::kThreads / 32 * kWarpPixels) {
        convolve(p, corner, first);
      }
      __syncthreads();
      if constexpr (kPools) pool(p, corner);
    }
  }

 private:
  static constexpr bool kPools = !kSame<Pooled, None>;
  static constexpr int kPixels = P::kConvY * P::kConvX, kWarpPixels = 16 * P::kBlocks;
  static constexpr int kWeightBytes = P::kTileN * P::kWeightPitch;
  static constexpr int kResultsOffset = kWeightBytes + P::kPatchY * P::kPatchX * P::kPixelPitch;
  static constexpr int kResultPitch = 2 * P::kTileN + 16;
  using Vector = Raw<Operand, 8>;

  /// A tile's first result, and the convolution's first under it.
  struct Corner {
    Index image;
    int top, left, y, x, channel;
  };

  static DEVICE Corner corner_of(const P& p, Index tile, int channel) {
    Index image = swept(p, tile, Index(p.tiles));
    const int left = peel(image, p.row_tiles) * P::kTileX,
              top = peel(image, p.tile_rows) * P::kTileY;
    return {image,
            top,
            left,
            top * P::kPoolStrideY - P::kPoolBeforeY,
            left * P::kPoolStrideX - P::kPoolBeforeX,
            channel};
  }

  // An item of the patch is 8 channels of a pixel, or all of them if there are at most 4.
  static constexpr int kLanes = smaller(P::kPaddedChannels, 8),
                       kPerPixel = P::kPaddedChannels / kLanes;
  static constexpr int kItems = P::kPatchY * P::kPatchX * kPerPixel;
  /// If a thread's share fits in its registers, the next tile's is fetched while this one's is
  /// used.
  static constexpr bool kIsOneBatch = kItems <= 6 * P::kThreads;
  static constexpr int kBatch = kIsOneBatch ? ceil_div(kItems, P::kThreads) : 8;

  struct Patch {
    typename In::Fetched fetched[kBatch];

    static DEVICE bool locate(const P& p, const Corner& corner, uint32 item, typename In::At& at) {
      const int y = corner.y * P::kStrideY - p.before_y + item / kPerPixel / P::kPatchX;
      const int x = corner.x * P::kStrideX - p.before_x + item / kPerPixel % P::kPatchX;
      at = {corner.image, y, x, Index(item % kPerPixel * kLanes)};
      return item < kItems && uint32(y) < uint32(p.in_height) && uint32(x) < uint32(p.in_width);
    }

    DEVICE void fetch(const P& p, const Corner& corner, uint32 first) {
      UNROLL for (int i = 0; i < kBatch; ++i) {
        typename In::At at;
        if (locate(p, corner, first + i * P::kThreads, at)) fetched[i] = In::fetch(p, at);
      }
    }

    DEVICE void commit(const P& p, const Corner& corner, uint32 first) const {
      UNROLL for (int i = 0; i < kBatch; ++i) {
        const uint32 item = first + i * P::kThreads;
        typename In::At at;
        Raw<Operand, kLanes> vector = {};
        if (locate(p, corner, item, at)) vector = vector.from(In::apply(p, at, fetched[i]));
        if (item < kItems)
          write(shared_memory + kWeightBytes + item / kPerPixel * P::kPixelPitch +
                    item % kPerPixel * 16,
                vector);
      }
    }
  };

  /// Where 16 bytes of the depth lie in the patch, from a window's corner. Those past the last meet
  /// zeros among the weights.
  static DEVICE constexpr int chunk_offset(int chunk) {
    if (chunk >= P::kSizeY * P::kRowChunks) return 0;
    const int row = chunk / P::kRowChunks * P::kDilationY * P::kPatchX * P::kPixelPitch,
              along = chunk % P::kRowChunks;
    if (P::kPaddedChannels == 4) return row + along * 16;

    return row + along / kPerPixel * P::kDilationX * P::kPixelPitch + along % kPerPixel * 16;
  }

  static DEVICE void convolve(const P& p, const Corner& corner, int first) {
    constexpr int kGroups = P::kTileN / 32;
    const int lane = threadIdx.x % 32;
    typename Out::At at[2 * P::kBlocks][kGroups];
    typename Out::Fetched fetched[2 * P::kBlocks][kGroups];
    bool is_real[2 * P::kBlocks][kGroups];
    UNROLL for (int i = 0; i < 2 * P::kBlocks; ++i) {
      const uint32 pixel = first + i * 8 + lane / 4;
      const int y = corner.y + pixel / P::kConvX, x = corner.x + pixel % P::kConvX;
      const bool inside =
          pixel < kPixels && uint32(y) < uint32(p.out_height) && uint32(x) < uint32(p.out_width);
      UNROLL for (int group = 0; group < kGroups; ++group) {
        const int channel = corner.channel + group * 32 + lane % 4 * 8;
        is_real[i][group] = inside && channel < p.columns;
        at[i][group] = {corner.image, inside ? y : 0, inside ? x : 0,
                        channel < p.columns ? channel : 0};
        fetched[i][group] = Out::fetch(p, at[i][group]);
      }
    }

    const char* windows[P::kBlocks];
    UNROLL for (int block = 0; block < P::kBlocks; ++block) {
      const uint32 pixel = smaller(first + block * 16 + lane % 16, kPixels - 1);
      windows[block] =
          shared_memory + kWeightBytes +
          (pixel / P::kConvX * P::kStrideY * P::kPatchX + pixel % P::kConvX * P::kStrideX) *
              P::kPixelPitch;
    }
    float sums[P::kBlocks][P::kTileN / 2] = {};
    UNROLL for (int k = 0; k < ceil_div(P::kSizeY * P::kRowChunks, 2); ++k) {
      const int offset = lane < 16 ? chunk_offset(2 * k) : chunk_offset(2 * k + 1);
      Pack<uint32, 4> left[P::kBlocks];
      UNROLL for (int block = 0; block < P::kBlocks; ++block) left[block] =
          load_matrices(windows[block] + offset);
      multiply_warp<Operand>(sums, left, shared_memory + 32 * k, P::kWeightPitch);
    }

    UNROLL for (int i = 0; i < 2 * P::kBlocks; ++i) {
      const int pixel = first + i * 8 + lane / 4;
      UNROLL for (int group = 0; group < kGroups; ++group) {
        const auto finish = [&] {
          return Out::apply(p, at[i][group], fetched[i][group],
                            results_of(sums[i / 2], group, i % 2));
        };
        if constexpr (kPools) {
          const Vector vector = Vector::from(is_real[i][group] ? finish() : splat<8>(-infinity()));
          if (pixel < kPixels)
            write(
                shared_memory + kResultsOffset + pixel * kResultPitch + group * 64 + lane % 4 * 16,
                vector);
        } else if (is_real[i][group]) {
          finish();
        }
      }
    }
  }

  static DEVICE void pool(const P& p, const Corner& corner) {
    const int top = corner.top, left = corner.left;
    constexpr int kVectors = P::kTileN / 8;
    for (uint32 item = threadIdx.x; item < P::kTileY * P::kTileX * kVectors; item += P::kThreads) {
      const int y = item / kVectors / P::kTileX, x = item / kVectors % P::kTileX,
                channel = item % kVectors * 8;
      if (top + y >= p.pooled_height || left + x >= p.pooled_width ||
          corner.channel + channel >= p.columns)
        continue;
      const char* window = shared_memory + kResultsOffset +
                           (y * P::kPoolStrideY * P::kConvX + x * P::kPoolStrideX) * kResultPitch +
                           2 * channel;
      Vector most = read<Vector>(window);
      UNROLL for (int tap = 1; tap < P::kPoolY * P::kPoolX; ++tap) {
        const auto other =
            read<Vector>(window + (tap / P::kPoolX * P::kConvX + tap % P::kPoolX) * kResultPitch);
        UNROLL for (int i = 0; i < 4; ++i) most.bits[i] =
            larger_pair<Operand>(most.bits[i], other.bits[i]);
      }
      finish<Pooled>(p, {corner.image, top + y, left + x, corner.channel + channel},
                     most.template as<float>());
    }
  }
};
