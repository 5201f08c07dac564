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

/// A look at a bias that is the same for all queries, such as a padding mask. Lanes share a tile's
/// keys, so it costs little, and all warps see the same.
template <class Bias, class P>
class KeyMask {
 public:
  enum class Tile { unbiased, biased, hidden };

  DEVICE void fetch(const P& p, int batch, int head, int first_key) {
    if constexpr (P::kBiasesKeys) {
      UNROLL for (int i = 0; i < kPairs; ++i) {
        const int key = first_key + (i * 64 + threadIdx.x % 32 * 2) % P::kKeys;
        at_[i] = {batch, head, 0, key < p.keys ? key : first_key};
        fetched_[i] = Bias::fetch(p, at_[i]);
      }
    }
  }

  /// Judges the tile that was fetched. One is hidden if its weights would be zero after an earlier
  /// one's.
  DEVICE Tile judge(const P& p, bool is_first) {
    if constexpr (P::kBiasesKeys) {
      bool is_biased = false, is_seen = false, is_plain = false;
      UNROLL for (int i = 0; i < 2 * kPairs; ++i) {
        const float bias = Bias::apply(p, at_[i / 2], fetched_[i / 2])[i % 2];
        const bool is_key = P::kHasWholeTiles || at_[i / 2][3] + i % 2 < p.keys;
        is_biased |= bias != 0, is_seen |= is_key && !(bias < -1e30F),
            is_plain |= is_key && bias == 0;
      }
      if (!__any_sync(~0U, is_biased)) return has_plain_key_ = true, Tile::unbiased;
      if (!is_first && has_plain_key_ && !P::kCausal && !__any_sync(~0U, is_seen))
        return Tile::hidden;
      has_plain_key_ = !is_first && has_plain_key_ || __any_sync(~0U, is_plain);
    }
    return Tile::biased;
  }

 private:
  static constexpr int kPairs = ceil_div(P::kKeys, 64);
  Pack<typename P::Index, 4> at_[kPairs];
  typename Bias::Fetched fetched_[kPairs];
  bool has_plain_key_ = false;
};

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
    if constexpr (kBiased && !P::kBiasesKeys) fetch_pairs(p, first_key);
  }

  /// Turns a tile's scores into weights, and rescales what came before. With `is_unbiased`, the
  /// bias isn't read.

  DEVICE void absorb(const P& p, int first_key, float (&scores)[kKeys / 2], bool is_unbiased) {
    // The scale waits to join the exponent's, unless there is a bias to add. Then it can't, since
    // masks would overflow. Most of a mask's tiles are all zeros, and take the short way too.
    Pack<float, 2> bias[kKeys / 4] = {};
    const auto evaluate_bias = [&] {
      uint32 bits = 0;
      if constexpr (kBiased) {
        UNROLL for (int i = 0; i < kKeys / 4; ++i) {
          bias[i] = Bias::apply(p, bias_at(p, first_key, i), fetched_[i]);
          bits |= __float_as_uint(bias[i][0]) | __float_as_uint(bias[i][1]);
        }
      }
      return bits << 1 != 0;
    };
    if constexpr (!P::kBiasesKeys) is_unbiased = !kBiased || !__any_sync(~0U, evaluate_bias());
    const bool scales_first = P::kScale <= 0 || !is_unbiased;
    if (scales_first) {
      if constexpr (P::kBiasesKeys) fetch_pairs(p, first_key), evaluate_bias();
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

    // Score i is in the upper or lower row by i / 2 % 2.
    Pack<float, 4> most = {scores[0], scores[1], scores[2], scores[3]};
    UNROLL for (int i = 4; i < kKeys / 2; ++i) most[i % 4] = fmaxf(most[i % 4], scores[i]);
    Pack<float, 2> shift, decay;
    UNROLL for (int half = 0; half < 2; ++half) shift[half] =
        fmaxf(largest_[half], fmaxf(most[2 * half], most[2 * half + 1]) * pending);
    shift = across_threads<combine::max, 4>(shift);
    UNROLL for (int half = 0; half < 2; ++half) {
      const float before = largest_[half];
      largest_[half] = shift[half];
      if (shift[half] == -infinity()) shift[half] = 0;
      decay[half] = fast::exp2((before - shift[half]) * kLog2E);
    }
    if (scales_first) {
      UNROLL for (int i = 0; i < kKeys / 2; ++i) scores[i] -= shift[i / 2 % 2];
      shift = {};
    }
    Pack<float, 4> total = {total_[0] * decay[0], 0.0F, total_[1] * decay[1], 0.0F};

    UNROLL for (int i = 0; i < kKeys / 2; ++i) {
      scores[i] = fast::exp2(fmaf(scores[i], pending * kLog2E, -shift[i / 2 % 2] * kLog2E));
      total[i % 4] += scores[i];
    }
    UNROLL for (int half = 0; half < 2; ++half) total_[half] =
        total[2 * half] + total[2 * half + 1];
    UNROLL for (int i = 0; i < kValues / 2; ++i) sums[i / 32][i % 32] *= decay[i / 2 % 2];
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
      const float scale =
          (P::kZeroesMaskedRows || p.keys == 0) && total == 0.0F ? 0.0F : __frcp_rn(total);
      const int query = query_ + 8 * half;
      UNROLL for (int group = 0; group < ceil_div(P::kValueSize, 32); ++group) {
        Pack<float, 8> values = results_of(sums[group / 2], group % 2, half);
        UNROLL for (int i = 0; i < 8; ++i) values[i] *= scale;
        values = to_adjacent<typename P::Operand>(values);
        const int first = group * 32 + threadIdx.x % 4 * 8;
        const typename Out::At at = {batch_, head_, smaller<int>(query, p.queries - 1),
                                     first < P::kValueSize ? first : 0};
        Out::apply(p, at, Out::fetch(p, at), values, {},
                   (query < p.queries) & (first < P::kValueSize));
      }
    }
  }

 private:
  static constexpr bool kBiased = !kSame<Bias, None>;
  static constexpr float kLog2E = 1.4426950408889634F;

  DEVICE void fetch_pairs(const P& p, int first_key) {
    UNROLL for (int i = 0; i < kKeys / 4; ++i) fetched_[i] =
        Bias::fetch(p, bias_at(p, first_key, i));
  }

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
