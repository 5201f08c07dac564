// Attention as the sequel of the product that projects its operands. A tile has one sequence's
// rows, and in three slices one head's queries, keys and values, which never leave the chip.
#pragma once

#include "attention_products.cuh"
#include "product_wgmma.cuh"

/// `Projected` is the product's epilogue. `Bias` and `Out` are as for OnlineSoftmax.
template <class Projected, class Bias, class Out, class P>
class AttendingFinish {
 public:
  DEVICE AttendingFinish(const P& p, const Pipeline<P>& pipeline, int2 corner, int thread)
      : projected_(p, pipeline, corner, thread),
        is_real_(corner.x < p.rows),
        batch_(is_real_ ? corner.x / P::kRowStep : 0),
        head_(corner.y / P::kColumnStep),
        thread_(thread),
        softmax_(batch_, head_, thread / 32 * 16) {
    mask_.fetch(p, batch_, head_, 0);
    if constexpr (kFetchesEarly) softmax_.fetch_bias(p, 0);
  }

  DEVICE void run(const P& p, Stages<P>& stages, const float (&sums)[1][P::kTileN / 2],
                  bool is_last) {
    using Vector = Raw<typename P::Operand, 8>;
    projected_.template run<typename P::Operand>(
        p, stages, sums, true, [&](int group, int half, const Vector& vector) {
          constexpr int kSliceGroups = P::kKeySize / 32;
          // Rows past the sequence are the next one's, whose NaNs must not reach this one.
          const int row = tile_row<P>(thread_, 0, half);
          const bool is_mine = P::kRowStep == P::kTileM || row < P::kRowStep;
          write(shared_memory + slab(group / kSliceGroups) +
                    swizzled<128>(row * 128 + group % kSliceGroups * 64 + thread_ % 4 * 16),
                is_mine ? vector : Vector{});
        });
    publish_stores();
    wait_at(1, kThreads);

    const uint32 base = stages.pipeline.base;
    if constexpr (!kFetchesEarly) softmax_.fetch_bias(p, 0);
    float scores[P::kKeys / 2];
    multiply_keys<P, P::kTileM>(scores, base + slab(0) + thread_ / 128 * 64 * 128, base + slab(1));
    const bool is_unbiased = mask_.judge(p, true) == KeyMask<Bias, P>::Tile::unbiased;
    softmax_.absorb(p, 0, scores, is_unbiased);
    multiply_values<P>(softmax_, scores, base + slab(2));
    if (is_real_) softmax_.finish(p);
    if (!is_last) wait_at(1, kThreads);
  }

 private:
  static constexpr int kThreads = 128 * P::kGroups;

  /// Whether the bias fits in registers beside the product's sums.
  static constexpr bool kFetchesEarly = P::kKeys + P::kTileN <= 192;

  static DEVICE int slab(int slice) { return Pipeline<P>::kInboxOffset + slice * P::kTileM * 128; }

  DirectFinish<Projected, P> projected_;
  KeyMask<Bias, P> mask_;
  /// The second block of a pair may have no sequence.
  bool is_real_;
  int batch_, head_, thread_;
  OnlineSoftmax<Bias, Out, P::kKeys, 64, P> softmax_;
};
