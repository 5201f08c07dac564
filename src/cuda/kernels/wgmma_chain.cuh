// More products as the sequel of one whose tile has whole rows. Its results stay in registers as
// the left operand of a second product, which goes through its columns a chunk at a time. Each
// chunk's results may in turn be added to a third. A stage of the ring holds the weights for one
// chunk.
#pragma once

#include "product_wgmma.cuh"

/// The three epilogues are indexed by (row, column), and `Third` may be None. `P::Second` and
/// `P::Third` have the products' types and sizes.
template <class First, class Second, class Third, class P>
class ChainFinish {
 public:
  DEVICE ChainFinish(const P& p, const Pipeline<P>& pipeline, int2 corner, int thread)
      : first_(p, pipeline, corner, thread) {
    UNROLL for (int half = 0; half < 2; ++half) rows_[half] =
        Results<First, P>::place(p, corner.x + tile_row<P>(thread, 0, half));
    Chunk unused;
    UNROLL for (int chunk = 0; chunk < smaller(kWarmed, P::kSequelSteps); ++chunk)
        unused.template fetch<Loads::warm>(p, rows_, chunk * kChunk);
  }

  /// Starts the copy of a chunk's weights, or of this block's half of them.
  static DEVICE void load(const P& p, int chunk, int half, uint32 stage, Barrier full) {
    const auto copy = [&](uint32 to, const void* weights, int bytes) {
      const int mine = bytes >> P::kPair;
      load_bytes<P::kPair>(to + half * mine,
                           static_cast<const char*>(weights) + chunk * bytes + half * mine, mine,
                           full);
    };
    full.expect(kSecondBytes + P::kThirdBytes);
    copy(stage, p.second_weights, kSecondBytes);
    if constexpr (kHasThird) copy(stage + kSecondBytes, p.third_weights, P::kThirdBytes);
  }

  DEVICE void run(const P& p, Stages<P>& stages, const typename P::Sum (&sums)[1][P::kTileN / 2],
                  bool) {
    using B = typename P::Second;
    using C = typename P::Third;
    Chunk next;
    next.template fetch<Loads::inputs>(p, rows_, 0);
    Pack<uint32, 4> narrow[kDepthBytes / 32];
    first_.template run<typename B::Operand>(p, stages, sums, true, keeper(narrow));
    const Pack<float, 2> moments[2] = {first_.moments(0), first_.moments(1)};

    typename C::Sum totals[C::kColumns / 2] = {};
#pragma unroll 1
    for (int chunk = 0; chunk < P::kSequelSteps; ++chunk) {
      const uint32 stage = stages.take();
      typename B::Sum wide[kChunk / 2];
      multiply<B, kChunk>(wide, narrow, stage, false);
      Chunk current = next;
      current.template fetch<Loads::weights>(p, rows_, chunk * kChunk);
      if (chunk + 1 < P::kSequelSteps)
        next.template fetch<Loads::inputs>(p, rows_, (chunk + 1) * kChunk);
      if (chunk + kWarmed < P::kSequelSteps)
        next.template fetch<Loads::warm>(p, rows_, (chunk + kWarmed) * kChunk);
      wgmma_wait<0>();
      pin(wide);
      if constexpr (kHasThird) {
        if (chunk > 0) stages.release(2);
        Pack<uint32, 4> operand[kChunk * sizeof(typename C::Operand) / 32];
        current.template finish<typename C::Operand>(p, rows_, chunk * kChunk, wide, moments,
                                                     keeper(operand));
        multiply<C, C::kColumns>(totals, operand, stage + kSecondBytes, true);
      } else {
        stages.release();
        current.finish(p, rows_, chunk * kChunk, wide, moments, Discard{});
      }
    }
    if constexpr (kHasThird) {
      wgmma_wait<0>();
      pin(totals);
      stages.release();
      UNROLL for (int column = 0; column < C::kColumns; column += 4 * Third::kWidth) {
        Columns<Third, 1> group;
        group.template fetch<Loads::all>(p, rows_, column);
        group.finish(p, rows_, column, totals + column / 2, moments,
                     [&](int, int half, const auto& kept) {
                       if constexpr (P::kThirdWritesMoments) {
                         write_moments(p.third_moments, C::kColumns, rows_[half], column,
                                       kept.template as<float>(), rows_[half] >= 0);
                       }
                     });
      }
    }
  }

 private:
  static constexpr bool kHasThird = !kSame<Third, None>;
  /// A chunk's columns, and how many chunks ahead its epilogue's inputs come to L2.
  static constexpr int kChunk = 64, kWarmed = 4;
  static constexpr int kDepthBytes = P::kTileN * sizeof(typename P::Second::Operand);
  static constexpr int kSecondBytes = kChunk * kDepthBytes;

  /// A lane's part of the epilogue of `kGroups` groups of columns.
  template <class Out, int kGroups>
  struct Columns {
    typename Out::Fetched fetched[2 * kGroups];

    static DEVICE int column(int first, int i) {
      return first + (i / 2 * 4 + threadIdx.x % 4) * Out::kWidth;
    }

    template <Loads kLoads>
    DEVICE void fetch(const P& p, const int (&rows)[2], int first) {
      UNROLL for (int i = 0; i < 2 * kGroups; ++i) fetched[i] =
          Out::template fetch<kLoads>(p, {max(rows[i % 2], 0), column(first, i)}, fetched[i]);
    }

    template <class Kept = float>
    DEVICE void finish(const P& p, const int (&rows)[2], int first, const auto* sums,
                       const Pack<float, 2> (&moments)[2], auto keep) const {
      UNROLL for (int i = 0; i < 2 * kGroups; ++i) {
        const auto values = Out::apply(p, {max(rows[i % 2], 0), column(first, i)}, fetched[i],
                                       results_of<Out::kWidth>(sums, i / 2, i % 2), moments[i % 2],
                                       rows[i % 2] >= 0);
        keep(i / 2, i % 2, Raw<Kept, Out::kWidth>::from(values));
      }
    }
  };
  using Chunk = Columns<Second, kChunk / 4 / Second::kWidth>;

  /// Keeps results as the left operand of the next product.
  static DEVICE auto keeper(Pack<uint32, 4>* vectors) {
    return [=](int group, int half, const auto& kept) { vectors[2 * group + half] = kept.bits; };
  }

  template <class Product, int kColumns, int kSteps>
  static DEVICE void multiply(typename Product::Sum (&sums)[kColumns / 2],
                              const Pack<uint32, 4> (&left)[kSteps], uint32 weights, bool adds) {
    const uint64 right = plain_descriptor(weights, 16 * kColumns);
    wgmma_begin();
    UNROLL for (int k = 0; k < kSteps; ++k) wgmma<typename Product::Operand>(
        sums, fragment(left, k), right + 2 * k * kColumns, adds || k > 0);
    wgmma_commit();
  }

  DirectFinish<First, P> first_;
  int rows_[2];
};
