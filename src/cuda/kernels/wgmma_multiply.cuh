// The main loops of the Hopper product.
#pragma once

#include "fragments.cuh"
#include "wgmma_feed.cuh"

/// The tile's row that holds a thread's upper or lower results of one of its blocks.
template <class P>
DEVICE int tile_row(int thread, int block, int half) {
  return (thread / 128 * P::kBlocks + block) * 64 + thread / 32 % 4 * 16 + half * 8 +
         thread % 32 / 4;
}

/// A multiplying warp's way through the ring of stages.
template <class P>
struct Stages {
  const P& p;
  const Pipeline<P>& pipeline;
  Ring ring;

  /// Waits for the next stage, and returns its address.
  DEVICE uint32 take() {
    const uint32 address = pipeline.stage(p, ring.slot);
    pipeline.full()[ring.slot].wait(ring.parity);
    ring.advance(p.stages);
    return address;
  }

  /// Tells the producers that this warp is done with the last stage that it took, or an earlier
  /// one.
  DEVICE void release(int back = 1) const {
    const int lane = threadIdx.x % 32;
    const Barrier empty = pipeline.empty()[ring.slot - back + (ring.slot < back ? p.stages : 0)];
    if constexpr (P::kPair) {
      if (lane < 2) Barrier{in_block(empty.address, lane)}.arrive_remote();
    } else if (lane == 0) {
      empty.arrive();
    }
  }

  /// Passes over another team's tile.
  DEVICE void skip_tile() {
    int laps = ring.slot + pipeline.steps;
    ring.slot = peel(laps, p.stage_count);
    ring.parity ^= laps & 1;
  }
};

/// Adds the next stage to a warpgroup's sums. Its instructions stay in flight, and it stays taken.
template <class P>
DEVICE void multiply_stage(const P& p, Stages<P>& stages, int group, bool is_first,
                           typename P::Sum (&sums)[P::kBlocks][P::kTileN / 2]) {
  const uint32 stage = stages.take();
  const uint64 left = tile_descriptor<P::kRowBytes>(stage + group * P::kBlocks * 64 * P::kRowBytes);
  const uint64 right = tile_descriptor<P::kRowBytes>(stage + p.weights_offset);
  wgmma_begin();
  UNROLL for (int tap = 0; tap < P::kStepTaps; ++tap) {
    // In a halo, a tap's rows are the first tap's from further on. Descriptors count 16 bytes.
    const int shift =
        tap / P::kTapsAcross * p.tap_rows_down + tap % P::kTapsAcross * p.tap_rows_across;
    UNROLL for (int k = 0; k < P::kRowBytes / 32; ++k) {
      UNROLL for (int block = 0; block < P::kBlocks; ++block) {
        wgmma<typename P::Operand>(
            sums[block], left + uint32((shift + block * 64) * (P::kRowBytes / 16) + 2 * k),
            right + tap * P::kTileN * (P::kRowBytes / 16) + 2 * k, !is_first || tap > 0 || k > 0);
      }
    }
  }
  wgmma_commit();
  wgmma_wait<1>();
  if (!is_first) stages.release(2);
}

/// A lane's part of a stage's left operand, passed through `In` unless that is None. It has vectors
/// of 8 adjacent elements, in its upper and lower row by turns, so the weights' depth is
/// interleaved as their columns are.
template <class In, class Element, class P>
class LeftVectors {
 public:
  static constexpr int kCount = P::kTileK / 16;

  DEVICE LeftVectors(int first_row, int thread) : first_row_(first_row), thread_(thread) {}

  DEVICE void fetch(const P& p, int step) {
    if constexpr (!kSame<In, None>) {
      UNROLL for (int i = 0; i < kCount; ++i) fetched_[i] = In::fetch(p, at(p, step, i));
    }
  }

  DEVICE Pack<float, 8> values(const P& p, const char* stage, int step, int i) const {
    const int offset =
        tile_row<P>(thread_, 0, i % 2) * P::kRowBytes + depth(0, i) * sizeof(Element);
    Pack<uint4, sizeof(Element) / 2> chunks;
    UNROLL for (int j = 0; j < sizeof(Element) / 2; ++j) chunks[j] =
        read<uint4>(stage + swizzled<P::kRowBytes>(offset + 16 * j));
    const auto given = bit_cast<Raw<Element, 8>>(chunks).template as<float>();
    if constexpr (kSame<In, None>) {
      return given;
    } else {
      const auto values = In::apply(p, at(p, step, i), fetched_[i], given);
      return depth(step, i) < p.depth ? values : Pack<float, 8>{};
    }
  }

 private:
  DEVICE int depth(int step, int i) const {
    return step * P::kTileK + i / 2 * 32 + thread_ % 4 * 8;
  }
  DEVICE Pack<int, 2> at(const P& p, int step, int i) const {
    return {smaller(first_row_ + tile_row<P>(thread_, 0, i % 2), p.rows - 1),
            depth(step, i) < p.depth ? depth(step, i) : 0};
  }

  int first_row_, thread_;
  typename In::Fetched fetched_[kCount];
};

/// Cuts floats into three bfloat16 each, largest first, which add up to them exactly.
DEVICE Pack<Pack<uint32, 4>, 3> pieces_of(Pack<float, 8> rest) {
  Pack<Pack<uint32, 4>, 3> pieces;
  UNROLL for (int piece = 0; piece < 3; ++piece) {
    UNROLL for (int i = 0; i < 4; ++i) pieces[piece][i] =
        __byte_perm(__float_as_uint(rest[2 * i]), __float_as_uint(rest[2 * i + 1]), 0x7632);
    UNROLL for (int i = 0; i < 8; ++i) {
      const float taken = __uint_as_float(__float_as_uint(rest[i]) & 0xFFFF0000);
      rest[i] = piece == 0 && rest[i] == taken ? 0.0F : rest[i] - taken;  // It may be infinite.
    }
  }
  return pieces;
}

/// The main loop for a left operand that goes through registers. The last stage stays taken.
///
/// Floats in pieces take six products, since the other three are below their rounding. Tensor cores
/// truncate as they add, so each step starts from zero with its smallest products, and is added to
/// the sums with proper rounding.
template <class In, class P>
DEVICE void multiply_computed(const P& p, Stages<P>& stages, int first_row, int thread,
                              float (&sums)[1][P::kTileN / 2]) {
  using Operand = typename P::Operand;
  using Left = LeftVectors<In, typename P::Element, P>;
  constexpr int kPieces = P::kPieces, kRowBytes = Pipeline<P>::kBoxRowBytes;
  const Pipeline<P>& pipeline = stages.pipeline;
  Left left(first_row, thread);
  left.fetch(p, pipeline.first_step);
  float own[P::kTileN / 2];
  auto& added = kPieces > 1 ? own : sums[0];
  if constexpr (kPieces > 1) {
    UNROLL for (int i = 0; i < P::kTileN / 2; ++i) sums[0][i] = 0;
  }

#pragma unroll 1
  for (int step = 0; step < pipeline.steps; ++step) {
    const uint32 stage = stages.take();
    Pack<uint32, 4> vectors[kPieces][Left::kCount];
    UNROLL for (int i = 0; i < Left::kCount; ++i) {
      const auto values =
          left.values(p, shared_memory + (stage - pipeline.base), pipeline.first_step + step, i);
      if constexpr (kPieces > 1) {
        const auto pieces = pieces_of(values);
        UNROLL for (int piece = 0; piece < kPieces; ++piece) vectors[piece][i] = pieces[piece];
      } else {
        vectors[0][i] = Raw<Operand, 8>::from(values).bits;
      }
    }
    left.fetch(p, pipeline.first_step + step + 1);

    const uint64 right = tile_descriptor<kRowBytes>(stage + p.weights_offset);
    bool adds = kPieces == 1 && step > 0;
    wgmma_begin();
    UNROLL for (int order = kPieces - 1; order >= 0; --order) {
      UNROLL for (int piece = 0; piece < kPieces; ++piece) {
        UNROLL for (int k = 0; k < Left::kCount; ++k) {
          if (piece > order) continue;
          wgmma<Operand>(added, fragment(vectors[piece], k),
                         right + (order - piece) * P::kTileN * (kRowBytes / 16) + 2 * k, adds);
          adds = true;
        }
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
    if (step + 1 < pipeline.steps) stages.release();
    if constexpr (kPieces > 1) {
      pin(own);
      UNROLL for (int i = 0; i < P::kTileN / 2; ++i) sums[0][i] += own[i];
    }
  }
}
