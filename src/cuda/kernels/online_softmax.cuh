// The running softmax of fused attention, for a warp's 16 queries as tensor cores lay them out.
#pragma once

#include "fragments.cuh"

/// Gives lane i of a quad the word i of each of its lanes.
DEVICE void transpose_quad(Pack<uint32, 4>& words) {
  UNROLL for (int distance = 1; distance < 4; distance *= 2) {
    const bool is_later = threadIdx.x & distance;
    UNROLL for (int i = 0; i < 4; ++i) {
      if (i & distance) continue;
      const uint32 other =
          __shfl_xor_sync(~0U, is_later ? words[i] : words[i + distance], distance);
      words[i] = is_later ? other : words[i];
      words[i + distance] = is_later ? words[i + distance] : other;
    }
  }
}

/// Trades a quad's pairs of columns so that each lane has 8 adjacent ones, in the operands'
/// precision.
template <class Operand>
DEVICE Pack<float, 8> to_adjacent(Pack<float, 8> values) {
  if constexpr (kIsHalf<Operand>) {
    auto vector = Raw<Operand, 8>::from(values);
    transpose_quad(vector.bits);
    return vector.template as<float>();
  } else {
    UNROLL for (int odd = 0; odd < 2; ++odd) {
      Pack<uint32, 4> words;
      UNROLL for (int i = 0; i < 4; ++i) words[i] = __float_as_uint(values[2 * i + odd]);
      transpose_quad(words);
      UNROLL for (int i = 0; i < 4; ++i) values[2 * i + odd] = __uint_as_float(words[i]);
    }
    return values;
  }
}

/// How many keys a query attends to.
template <class P>
DEVICE int keys_seen(const P& p, int query) {
  return P::kCausal ? smaller<int>(query + 1 + p.keys - p.queries, p.keys) : p.keys;
}

/// `Bias`, unless None, and `Out` are indexed by (batch, head, query, column). The bias comes two
/// columns at a time, and results go eight at a time.
template <class Bias, class Out, int kKeys, int kValues, class P>
class OnlineSoftmax {
 public:
  /// The weighted sums of values.
  float sums[kValues / 64][32] = {};

  DEVICE OnlineSoftmax(int batch, int head, int first_query)
      : batch_(batch), head_(head), query_(first_query + threadIdx.x % 32 / 4) {}

  DEVICE void fetch_bias(const P& p, int first_key) {
    if constexpr (kBiased) {
      UNROLL for (int i = 0; i < kKeys / 4; ++i) fetched_[i] =
          Bias::fetch(p, bias_at(p, first_key, i));
    }
  }

  /// Turns a tile's scores into weights, and rescales what came before.
  DEVICE void absorb(const P& p, int first_key, float (&scores)[kKeys / 2]) {
    // The scale waits to join the exponent's, unless there is a bias to add. Then it can't, since
    // masks would overflow. Most of a mask's tiles are all zeros, and take the short way too.
    bool scales_first = P::kScale <= 0;
    Pack<float, 2> bias[kKeys / 4] = {};
    if constexpr (kBiased) {
      uint32 bits = 0;
      UNROLL for (int i = 0; i < kKeys / 4; ++i) {
        bias[i] = Bias::apply(p, bias_at(p, first_key, i), fetched_[i]);
        bits |= __float_as_uint(bias[i][0]) | __float_as_uint(bias[i][1]);
      }

      scales_first |= __any_sync(~0U, bits << 1 != 0);
    }
    if (scales_first) {
      UNROLL for (int i = 0; i < kKeys / 2; ++i) scores[i] =
          fmaf(scores[i], P::kScale, bias[i / 2][i % 2]);
    }
    const float pending = scales_first ? 1.0F : P::kScale;
    if ((P::kCausal || !P::kHasWholeTiles) && first_key + kKeys > keys_seen(p, query_ & ~15)) {
      UNROLL for (int i = 0; i < kKeys / 2; ++i) {
        if (first_key + column(i / 2) + i % 2 >= keys_seen(p, query_ + i / 2 % 2 * 8))
          scores[i] = -infinity();
      }
    }

    UNROLL for (int half = 0; half < 2; ++half) {
      const auto score = [&](int i) -> float& { return scores[i / 2 * 4 + 2 * half + i % 2]; };
      Pack<float, 2> most = {score(0), score(1)};
      UNROLL for (int i = 2; i < kKeys / 4; ++i) most[i % 2] = fmaxf(most[i % 2], score(i));
      const float mine = fmaxf(largest_[half], fmaxf(most[0], most[1]) * pending);
      const float largest = across_threads<combine::max, 4>(Pack<float, 1>{mine})[0];
      const float shift = largest == -infinity() ? 0.0F : largest;
      const float decay = fast::exp2((largest_[half] - shift) * kLog2E);
      largest_[half] = largest;
      if (scales_first) {
        UNROLL for (int i = 0; i < kKeys / 4; ++i) score(i) -= shift;
      }
      const float offset = scales_first ? 0.0F : -shift * kLog2E;
      Pack<float, 2> total = {total_[half] * decay, 0.0F};
      UNROLL for (int i = 0; i < kKeys / 4; ++i) {
        score(i) = fast::exp2(fmaf(score(i), pending * kLog2E, offset));
        total[i % 2] += score(i);
      }
      total_[half] = total[0] + total[1];
      UNROLL for (int i = 0; i < kValues / 4; ++i)
          sums[i / 16][i % 16 / 2 * 4 + 2 * half + i % 2] *= decay;
    }
  }

  /// A second part, if there is one, holds what rounding took from the first.
  static DEVICE void as_operands(const float (&scores)[kKeys / 2],
                                 Pack<uint32, 4> (&weights)[P::kWeightParts * kKeys / 16]) {
    using Operand = typename P::Operand;
    UNROLL for (int i = 0; i < kKeys / 4; ++i) {
      weights[i / 4][i % 4] = pair_of<Operand>(scores[2 * i], scores[2 * i + 1]);
      if constexpr (P::kWeightParts == 2) {
        const auto rounded = floats_of<Operand>(weights[i / 4][i % 4]);
        weights[kKeys / 16 + i / 4][i % 4] =
            pair_of<Operand>(scores[2 * i] - rounded[0], scores[2 * i + 1] - rounded[1]);
      }
    }
  }

  DEVICE void finish(const P& p) const {
    UNROLL for (int half = 0; half < 2; ++half) {
      const float total = across_threads<combine::sum, 4>(Pack<float, 1>{total_[half]})[0];
      const float scale = P::kZeroesMaskedRows && total == 0.0F ? 0.0F : __frcp_rn(total);
      const int query = query_ + 8 * half;
      UNROLL for (int group = 0; group < ceil_div(P::kValueSize, 32); ++group) {
        Pack<float, 8> values = results_of(sums[group / 2], group % 2, half);
        UNROLL for (int i = 0; i < 8; ++i) values[i] *= scale;
        values = to_adjacent<typename P::Operand>(values);
        const int first = group * 32 + threadIdx.x % 4 * 8;
        if (query < p.queries && first < P::kValueSize)
          ::finish<Out>(p, {batch_, head_, query, first}, values);
      }
    }
  }

 private:
  static constexpr bool kBiased = !kSame<Bias, None>;
  static constexpr float kLog2E = 1.4426950408889634F;

  /// The column of a lane's pair number `i`. Odd pairs are in the lower row.
  static DEVICE int column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2; }

  DEVICE Pack<typename P::Index, 4> bias_at(const P& p, int first_key, int i) const {
    const int key = first_key + column(i);
    return {batch_, head_, smaller<int>(query_ + i % 2 * 8, p.queries - 1),
            P::kHasWholeTiles || key < p.keys ? key : 0};
  }

  int batch_, head_, query_;
  float largest_[2] = {-infinity(), -infinity()}, total_[2] = {};
  typename Bias::Fetched fetched_[kKeys / 4];
};
