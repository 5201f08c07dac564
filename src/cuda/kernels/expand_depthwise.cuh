// A 1 x 1 convolution and the depthwise one after it. The expanded tensor, by far the largest of an
// inverted residual block, exists only a patch at a time in shared memory.
#pragma once

#include "depthwise.cuh"
#include "fragments.cuh"
#include "ptx_mma.cuh"

/// A block takes 32 channels of one part of one image. `In` and the epilogues are indexed by
/// (image, y, x, channel), and `Sums` as for `depthwise`.
template <class In, class Expanded, class Out, class Sums, class P>
class ExpandDepthwise {
 public:
  using Index = typename P::Index;
  using Operand = typename P::Operand;

  static DEVICE void run(const P& p) {
    constexpr int kAcross = 32 / Out::kWidth, kTeam = P::kThreads / kAcross;
    constexpr int kTilesX = P::kBlockX / P::kTileX, kTiles = P::kBlockY / P::kTileY * kTilesX;
    begin_step(p);
    Index image = swept(p, blockIdx.x, gridDim.x);
    const Index first_channel = peel(image, p.channel_blocks) * 32;
    const int part = peel(image, p.parts), member = threadIdx.x / kAcross;
    const Index channel = first_channel + threadIdx.x % kAcross * Out::kWidth;
    const bool is_real = channel < p.channels;

    const char* expansion =
        reinterpret_cast<const char*>(p.expansion) + first_channel * P::kWeightPitch;
    for (int i = threadIdx.x * 16; i < kPatchOffset; i += P::kThreads * 16)
      copy_async(shared_memory + i, expansion + i);
    typename Tile::Weights weights;
    Tile::load_weights(p, is_real ? channel : 0, weights);
    wait_for_copies();
    wait_for_inputs(p);

    typename Tile::Values total = {};
    const Index end = smaller<Index>((part + 1) * p.part_tiles, p.tiles);
#pragma unroll 1
    for (Index block_tile = part * p.part_tiles; block_tile < end; ++block_tile) {
      Index down = block_tile;
      const int left = peel(down, p.row_tiles) * P::kBlockX, top = down * P::kBlockY;
      const Patch patch{top * P::kStrideY - p.before_y, left * P::kStrideX - p.before_x};
      __syncthreads();
      expand(p, patch, image, first_channel);
      __syncthreads();
#pragma unroll 1
      for (int tile = member; tile < (is_real ? kTiles : 0); tile += kTeam) {
        const int y = top + tile / kTilesX * P::kTileY, x = left + tile % kTilesX * P::kTileX;
        if (y < p.out_height && x < p.out_width)
          Tile::run(p, patch, weights, image, y, x, channel, total);
      }
    }
    if constexpr (P::kSums) {
      total = across_threads<combine::sum, kTeam, kAcross, P::kThreads>(total);
      if (is_real && member == 0) finish<Sums>(p, {image, part, channel}, total);
    }
  }

 private:
  static constexpr int kRuns = ceil_div(P::kInputs, 32), kPatchOffset = 32 * P::kWeightPitch;

  /// The expanded pixels from a corner on, as the depthwise convolution's input.
  struct Patch {
    static constexpr int kWidth = Out::kWidth;
    using At = Pack<Index, 4>;
    using Fetched = Raw<Operand, kWidth>;
    int y, x;

    DEVICE char* address(const At& at) const {
      return shared_memory + kPatchOffset + ((at[1] - y) * P::kPatchX + at[2] - x) * 64 +
             (at[3] & 31) * 2;
    }
    DEVICE Fetched fetch(const P&, const At& at) const { return read<Fetched>(address(at)); }
    DEVICE auto apply(const P&, const At&, const Fetched& fetched) const {
      return fetched.template as<float>();
    }
  };
  using Tile = DepthwiseTile<Patch, Out, P>;

  /// Fills the part of the patch that is inside the image. Pixels go from memory straight to the
  /// tensor cores, 8 adjacent channels to a lane, since a product doesn't mind the order of its
  /// depth.
  static DEVICE void expand(const P& p, const Patch& patch, Index image, Index first_channel) {
    constexpr int kBlocks = P::kBlocks;
    const int top = max(patch.y, 0), left = max(patch.x, 0);
    const int width = max(smaller<int>(patch.x + P::kPatchX, p.in_width) - left, 0);
    const int pixels = width * (smaller<int>(patch.y + P::kPatchY, p.in_height) - top);
    const uint32 reciprocal = (1 << 20) / max(width, 1) + 1;
    const int lane = threadIdx.x % 32;
    const Index channel = first_channel + lane % 4 * 8;

#pragma unroll 1
    for (int first = threadIdx.x / 32 * 16 * kBlocks; first < pixels;
         first += P::kThreads / 2 * kBlocks) {
      typename Expanded::At at[2 * kBlocks];
      typename Expanded::Fetched extras[2 * kBlocks];
      Pack<uint32, 4> inputs[2 * kBlocks][kRuns] = {};
      UNROLL for (int i = 0; i < 2 * kBlocks; ++i) {
        const int pixel = smaller(first + i * 8 + lane / 4, pixels - 1),
                  row = pixel * reciprocal >> 20;
        at[i] = {image, top + row, left + pixel - row * width, channel < p.channels ? channel : 0};
        extras[i] = Expanded::fetch(p, at[i]);
        UNROLL for (int run = 0; run < kRuns; ++run) {
          const int depth = run * 32 + lane % 4 * 8;
          if (run * 32 + 32 <= P::kInputs || depth < P::kInputs) {
            inputs[i][run] =
                bit_cast<Pack<uint32, 4>>(In::fetch(p, {image, at[i][1], at[i][2], depth}));
          }
        }
      }

      float sums[kBlocks][16] = {};
      UNROLL for (int run = 0; run < kRuns; ++run) {
        UNROLL for (int j = 0; j < 4; ++j) {
          const auto w = read<Pack<uint32, 4>>(
              shared_memory + (j * 8 + lane / 4) * P::kWeightPitch + run * 64 + lane % 4 * 16);
          UNROLL for (int block = 0; block < kBlocks; ++block) {
            mma_vectors<Operand>(sums[block] + 4 * j, inputs[2 * block][run],
                                 inputs[2 * block + 1][run], w);
          }
        }
      }
      // Lanes past the last pixel repeat it, and write the same values.
      UNROLL for (int i = 0; i < 2 * kBlocks; ++i) {
        const auto values = Expanded::apply(p, at[i], extras[i], results_of(sums[i / 2], 0, i % 2));
        write(patch.address({image, at[i][1], at[i][2], channel}), Raw<Operand, 8>::from(values));
      }
    }
  }
};
