// Fused attention on mma.sync. Each warp takes 16 queries, and the block shares tiles of keys.
#pragma once

#include "online_softmax.cuh"
#include "ptx_mma.cuh"

/// q, k or v.
template <class Element, class Index>
struct Heads {
  const Element* data;
  Index batch_stride, head_stride, row_stride;

  /// Copies `kRows` rows of `kSize` elements to a tile with rows of `kBytes` and 16 to spare,
  /// filling it up with zeros.
  template <int kRows, int kSize, int kBytes, int kThreads>
  DEVICE void copy(char* tile, int batch, int head, int first_row, int rows) const {
    const Element* start = data + batch * batch_stride + head * head_stride;
    UNROLL for (int first = 0; first < kRows * kBytes / 16; first += kThreads) {
      const int row = (first + threadIdx.x) / (kBytes / 16),
                byte = (first + threadIdx.x) % (kBytes / 16) * 16;
      const int column = byte / sizeof(Element);
      const bool valid = first_row + row < rows && column < kSize;
      if (row < kRows)
        copy_async(tile + row * (kBytes + 16) + byte,
                   start + (valid ? (first_row + row) * row_stride + column : 0), valid);
    }
  }
};

/// Floats as TF32. With `P::kKeepsRest` a second TF32 has what the rounding left, and a product
/// takes three instructions. The small ones have sums of their own, since tensor cores truncate as
/// they add.
template <int N, class P>
struct Rounded {
  Pack<uint32, N> high, low;

  DEVICE Rounded() {}
  DEVICE explicit Rounded(const Pack<float, N>& values) {
    UNROLL for (int i = 0; i < N; ++i) {
      const float rounded = round_to_tfloat32(values[i]);
      high[i] = __float_as_uint(rounded), low[i] = __float_as_uint(values[i] - rounded);
    }
  }

  DEVICE void multiply(const Rounded<2, P>& right, float* sums, float* rest) const {
    mma<tfloat32>(sums, high, right.high[0], right.high[1]);
    if constexpr (P::kKeepsRest) {
      mma<tfloat32>(rest, low, right.high[0], right.high[1]);
      mma<tfloat32>(rest, high, right.low[0], right.low[1]);
    }
  }
};

/// A warp's scores for a tile of keys, whose rows lie `kPitch` apart.
template <int kPitch, class P, int kSteps>
DEVICE void score(float (&scores)[1][P::kKeys / 2], const Pack<uint32, 4> (&q)[kSteps][1],
                  const char* keys) {
  if constexpr (P::kKeepsRest) {
    const int lane = threadIdx.x % 32;
    float rest[P::kKeys / 2] = {};
    UNROLL for (int k = 0; k < kSteps; ++k) {
      const Rounded<4, P> left(bit_cast<Pack<float, 4>>(q[k][0]));
      UNROLL for (int i = 0; i < P::kKeys / 2; i += 8) {
        const auto m = bit_cast<Pack<Pack<float, 2>, 2>>(load_matrices(
            keys + (2 * i + lane / 16 * 8 + lane % 8) * kPitch + k * 32 + lane / 8 % 2 * 16));
        left.multiply(Rounded<2, P>(m[0]), scores[0] + i, rest + i);
        left.multiply(Rounded<2, P>(m[1]), scores[0] + i + 4, rest + i + 4);
      }
    }
    UNROLL for (int i = 0; i < P::kKeys / 2; ++i) scores[0][i] += rest[i];
  } else {
    UNROLL for (int k = 0; k < kSteps; ++k)
        multiply_warp<typename P::Operand>(scores, q[k], keys + k * 32, kPitch);
  }
}

/// Adds a tile's values, whose rows lie `kPitch` apart, to the sums.
template <int kPitch, class P, class Softmax>
DEVICE void add_values(Softmax& softmax, const float (&scores)[P::kKeys / 2], const char* values) {
  using Operand = typename P::Operand;
  const int lane = threadIdx.x % 32;
  if constexpr (kIsHalf<Operand>) {
    Pack<uint32, 4> weights[P::kWeightParts * P::kKeys / 16];
    softmax.as_operands(scores, weights);
    UNROLL for (int k = 0; k < P::kKeys / 16; ++k) {
      UNROLL for (int pair = 0; pair < ceil_div(P::kValueSize, 16); ++pair) {
        const auto m = load_matrices<true>(values + (k * 16 + lane % 16) * kPitch + pair * 32 +
                                           lane / 16 * 16);
        float* sums = softmax.sums[pair / 4] + pair % 4 * 8;
        UNROLL for (int part = 0; part < P::kWeightParts; ++part) {
          mma<Operand>(sums, weights[part * P::kKeys / 16 + k], m[0], m[1]);
          mma<Operand>(sums + 4, weights[part * P::kKeys / 16 + k], m[2], m[3]);
        }
      }
    }
  } else {
    // The instruction wants keys i and i + 4 where a lane has 2i and 2i + 1, so values go that way
    // too.
    Rounded<4, P> weights[P::kKeys / 8];
    UNROLL for (int k = 0; k < P::kKeys / 8; ++k) weights[k] =
        Rounded<4, P>({scores[4 * k], scores[4 * k + 2], scores[4 * k + 1], scores[4 * k + 3]});
    UNROLL for (int block = 0; block < P::kValueSize / 8; ++block) {
      float added[4] = {}, rest[4] = {};
      UNROLL for (int k = 0; k < P::kKeys / 8; ++k) {
        const char* mine = values + (k * 8 + lane % 4 * 2) * kPitch + (block * 8 + lane / 4) * 4;
        weights[k].multiply(Rounded<2, P>({read<float>(mine), read<float>(mine + kPitch)}), added,
                            rest);
      }
      UNROLL for (int i = 0; i < 4; ++i) softmax.sums[block / 8][block % 8 * 4 + i] +=
          added[i] + rest[i];
    }
  }
}

template <class Bias, class Out, class P>
DEVICE void attention_mma(const P& p) {
  using Operand = typename P::Operand;
  constexpr int kQueries = P::kThreads / 2, kKeys = P::kKeys;
  constexpr int kSize = kIsHalf<Operand> ? 2 : 4, kValues = (P::kValueSize + 63) / 64 * 64;
  constexpr int kKeyBytes = (P::kKeySize * kSize + 31) / 32 * 32,
                kValueBytes = (P::kValueSize * kSize + 31) / 32 * 32;
  constexpr int kKeyPitch = kKeyBytes + 16, kValuePitch = kValueBytes + 16;
  constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);
  begin_step(p);
  int batch = swept(p, blockIdx.x, gridDim.x);
  const int first_query = peel(batch, p.query_tiles) * kQueries, head = peel(batch, p.heads);
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int group = head / P::kGroupSize;
  const auto copy_stage = [&](char* stage, int first_key) {
    p.k().template copy<kKeys, P::kKeySize, kKeyBytes, P::kThreads>(stage, batch, group, first_key,
                                                                    p.keys);
    p.v().template copy<kKeys, P::kValueSize, kValueBytes, P::kThreads>(
        stage + kKeys * kKeyPitch, batch, group, first_key, p.keys);
  };
  wait_for_inputs(p);

  // The queries pass through the second stage on their way to registers.
  char* const queries = shared_memory + kStageBytes;
  p.q().template copy<kQueries, P::kKeySize, kKeyBytes, P::kThreads>(queries, batch, head,
                                                                     first_query, p.queries);
  KeyMask<Bias, P> mask;
  if (p.keys > 0) copy_stage(shared_memory, 0), mask.fetch(p, batch, head, 0);
  wait_for_copies();
  __syncthreads();
  Pack<uint32, 4> q[kKeyBytes / 32][1];
  UNROLL for (int k = 0; k < kKeyBytes / 32; ++k) {
    q[k][0] =
        load_matrices(queries + (warp * 16 + lane % 16) * kKeyPitch + k * 32 + lane / 16 * 16);
  }

  OnlineSoftmax<Bias, Out, kKeys, kValues, P> softmax(batch, head, first_query + warp * 16);
  const int end = keys_seen(p, first_query + kQueries - 1);
#pragma unroll 1
  for (int first_key = 0, slot = 0; first_key < end; first_key += kKeys, slot ^= 1) {
    wait_for_copies();
    __syncthreads();
    if (first_key + kKeys < end)
      copy_stage(shared_memory + (slot ^ 1) * kStageBytes, first_key + kKeys);
    const char* keys = shared_memory + slot * kStageBytes;
    const char* values = keys + kKeys * kKeyPitch;

    softmax.fetch_bias(p, first_key);
    const auto kind = mask.judge(p, first_key == 0);
    if (first_key + kKeys < end) mask.fetch(p, batch, head, first_key + kKeys);
    if (kind == KeyMask<Bias, P>::Tile::hidden) continue;
    float scores[1][kKeys / 2] = {};
    score<kKeyPitch, P>(scores, q, keys);
    softmax.absorb(p, first_key, scores[0], kind == KeyMask<Bias, P>::Tile::unbiased);
    add_values<kValuePitch, P>(softmax, scores[0], values);
  }
  softmax.finish(p);
}
