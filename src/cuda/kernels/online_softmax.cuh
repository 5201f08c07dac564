// The running softmax of fused attention, for a warp's 16 queries as tensor cores lay them out.
#pragma once

#include "combine.cuh"

/// `Bias`, unless None, and `Out` are indexed by (batch, head, query, column), two columns at a
/// time.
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

  /// Turns a tile's scores into weights, as left operands, and rescales what came before.
  DEVICE void absorb(const P& p, int first_key, float (&scores)[kKeys / 2],
                     Pack<uint32, 4> (&weights)[kKeys / 16]) {
    // Without a bias, the scale waits to join the exponent's. With one it can't: masks overflow.
    constexpr float kLog2E = 1.4426950408889634F;
    constexpr float kRate = kScalesFirst ? kLog2E : kLog2E * P::kScale;
    if constexpr (kScalesFirst) {
      UNROLL for (int i = 0; i < kKeys / 4; ++i) {
        Pack<float, 2> bias = {};
        if constexpr (kBiased) bias = Bias::apply(p, bias_at(p, first_key, i), fetched_[i]);
        UNROLL for (int j = 0; j < 2; ++j) scores[2 * i + j] =
            fmaf(scores[2 * i + j], P::kScale, bias[j]);
      }
    }
    if (first_key + kKeys > p.keys) {
      UNROLL for (int i = 0; i < kKeys / 2; ++i) {
        if (first_key + column(i / 2) + i % 2 >= p.keys) scores[i] = -infinity();
      }
    }

    UNROLL for (int half = 0; half < 2; ++half) {
      const auto score = [&](int i) -> float& { return scores[i / 2 * 4 + 2 * half + i % 2]; };
      Pack<float, 2> most = {largest_[half], largest_[half]};
      UNROLL for (int i = 0; i < kKeys / 4; ++i) most[i % 2] = fmaxf(most[i % 2], score(i));
      const float largest =
          across_threads<combine::max, 4>(Pack<float, 1>{fmaxf(most[0], most[1])})[0];
      const float shift = largest == -infinity() ? 0.0F : largest;
      const float decay = fast::exp2((largest_[half] - shift) * kRate);
      largest_[half] = largest;
      Pack<float, 2> total = {total_[half] * decay, 0.0F};
      UNROLL for (int i = 0; i < kKeys / 4; ++i) {
        score(i) = fast::exp2(kScalesFirst ? (score(i) - shift) * kRate
                                           : fmaf(score(i), kRate, -shift * kRate));
        total[i % 2] += score(i);
      }
      total_[half] = total[0] + total[1];
      UNROLL for (int i = 0; i < kValues / 4; ++i)
          sums[i / 16][i % 16 / 2 * 4 + 2 * half + i % 2] *= decay;
    }
    UNROLL for (int i = 0; i < kKeys / 4; ++i) {
      weights[i / 4][i % 4] = pair_of<typename P::Operand>(scores[2 * i], scores[2 * i + 1]);
    }
  }

  DEVICE void finish(const P& p) const {
    UNROLL for (int half = 0; half < 2; ++half) {
      const float total = across_threads<combine::sum, 4>(Pack<float, 1>{total_[half]})[0];
      const float scale = P::kZeroesMaskedRows && total == 0.0F ? 0.0F : __frcp_rn(total);
      const int query = query_ + 8 * half;
      UNROLL for (int i = half; i < kValues / 4; i += 2) {
        const float* pair = &sums[i / 16][i % 16 * 2];
        if (query >= p.queries || column(i) >= P::kValueSize) continue;
        ::finish<Out>(p, {batch_, head_, query, column(i)},
                      Pack<float, 2>{pair[0] * scale, pair[1] * scale});
      }
    }
  }

 private:
  static constexpr bool kBiased = !kSame<Bias, None>;
  static constexpr bool kScalesFirst = kBiased || P::kScale <= 0;

  /// The column of a lane's pair number `i`. Odd pairs are in the lower row.
  static DEVICE int column(int i) { return i / 2 * 8 + threadIdx.x % 4 * 2; }

  DEVICE Pack<typename P::Index, 4> bias_at(const P& p, int first_key, int i) const {
    const int key = first_key + column(i);
    return {batch_, head_, smaller<int>(query_ + i % 2 * 8, p.queries - 1), key < p.keys ? key : 0};
  }

  int batch_, head_, query_;
  float largest_[2] = {-infinity(), -infinity()}, total_[2] = {};
  typename Bias::Fetched fetched_[kKeys / 4];
};
