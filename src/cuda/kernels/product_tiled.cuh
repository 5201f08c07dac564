// The product that takes anything: operands of any type and strides, computed on the fly. Tiles go
// through registers to shared memory, and are multiplied by mma.sync or by plain FMA.
#pragma once

#include "fragments.cuh"
#include "ptx_mma.cuh"

/// The left operand of a MatMul, or a right operand whose depth is its last axis.
template <class In>
struct MatrixRows : In {
  template <class P, class Index>
  static DEVICE bool locate(const P&, Index batch, Index row, Index depth, typename In::At& at) {
    at = {batch, row, depth};
    return true;
  }
};

/// A convolution's input as a matrix with a row for each result's pixel.
template <class Window, class In>
struct WindowRows : In {
  template <class P, class Index>
  static DEVICE bool locate(const P& p, Index group, Index pixel, Index depth,
                            typename In::At& at) {
    const Index channel = peel(depth, p.group_channels);
    return Window::locate(p, pixel, depth, group * p.group_channels.value + channel, at);
  }
};

/// Weights packed as rows whose pitch is a whole number of tiles.
template <class Element, class Index>
struct PackedRows {
  static constexpr int kWidth = 16 / sizeof(Element);
  using At = Pack<Index, 3>;
  using Fetched = Raw<Element, kWidth>;

  template <class P>
  static DEVICE Fetched fetch(const P& p, const At& at) {
    return read<Fetched, true>(p.weights + (at[0] * p.columns + at[1]) * p.weight_pitch + at[2]);
  }
};

template <class P>
constexpr bool kUsesFma = kSame<typename P::Operand, None>;

/// Where an operand's tile has an element. Tensor cores read along the depth. FMA reads across it,
/// so that each step is an outer product, whose operands the register file can serve without
/// conflicts.
template <int kRows, class P>
struct TileLayout {
  static constexpr int kSize = sizeof(typename P::Element);
  static constexpr int kPitch = (kUsesFma<P> ? kRows : P::kTileK) * kSize + 16;
  static constexpr int kBytes = (kUsesFma<P> ? P::kTileK : kRows) * kPitch;

  static DEVICE int offset(int row, int depth) {
    return kUsesFma<P> ? depth * kPitch + row * kSize : row * kPitch + depth * kSize;
  }
};

/// Carries one operand's tiles to shared memory. Its vectors run along the depth, or with
/// `kTransposed` across it.
template <class In, int kRows, bool kIsRight, bool kTransposed, class P>
class TileLoader {
 public:
  using Index = typename P::Index;
  using Element = typename P::Element;

  DEVICE void fetch(const P& p, Index batch, Index first_row, Index rows, Index first_depth) {
    UNROLL for (int i = 0; i < kCount; ++i) {
      const Index row = first_row + row_of(i), depth = first_depth + depth_of(i);
      inside_[i] =
          is_mine(i) && row < rows && depth < p.depth &&
          In::locate(p, batch, kTransposed ? depth : row, kTransposed ? row : depth, at_[i]);
      if (inside_[i]) fetched_[i] = In::fetch(p, at_[i]);
    }
  }

  DEVICE void commit(const P& p, char* tile) const {
    const auto place = [&](int row, int depth) {
      return tile +
             TileLayout<kRows, P>::offset(kIsRight && !kUsesFma<P> ? interleaved(row) : row, depth);
    };
    UNROLL for (int i = 0; i < kCount; ++i) {
      if (!is_mine(i)) continue;
      const Vector vector = inside_[i] ? vector_of(p, i) : Vector{};
      if constexpr (kTransposed != kUsesFma<P>) {
        const auto elements = bit_cast<Pack<Element, In::kWidth>>(vector);
        UNROLL for (int j = 0; j < In::kWidth; ++j) {
          write(place(row_of(i) + (kTransposed ? j : 0), depth_of(i) + (kTransposed ? 0 : j)),
                elements[j]);
        }
      } else {
        write(place(row_of(i), depth_of(i)), vector);
      }
    }
  }

 private:
  using Vector = Raw<Element, In::kWidth>;
  static constexpr int kAlong = (kTransposed ? kRows : P::kTileK) / In::kWidth;
  static constexpr int kVectors = kRows * P::kTileK / In::kWidth;
  static constexpr int kCount = (kVectors + P::kThreads - 1) / P::kThreads;

  static DEVICE int index_of(int i) { return i * P::kThreads + threadIdx.x; }
  static DEVICE bool is_mine(int i) {
    return kVectors % P::kThreads == 0 || index_of(i) < kVectors;
  }
  static DEVICE int row_of(int i) {
    return kTransposed ? index_of(i) % kAlong * In::kWidth : index_of(i) / kAlong;
  }
  static DEVICE int depth_of(int i) {
    return kTransposed ? index_of(i) / kAlong : index_of(i) % kAlong * In::kWidth;
  }

  DEVICE Vector vector_of(const P& p, int i) const {
    Vector vector;
    if constexpr (kSame<typename In::Fetched, Vector>) {
      vector = fetched_[i];
    } else {
      vector = Vector::from(In::apply(p, at_[i], fetched_[i]));
    }
    if constexpr (kSame<typename P::Operand, tfloat32>) {
      UNROLL for (int j = 0; j < In::kWidth; ++j) vector.bits[j] =
          round_to_tfloat32(vector.bits[j]);
    }
    return vector;
  }

  typename In::At at_[kCount];
  typename In::Fetched fetched_[kCount];
  bool inside_[kCount];
};

/// Which of a warp's rows and columns a lane's sums are. Tensor cores dictate theirs. For FMA,
/// close lanes share both operands' addresses, which lets shared memory serve them at once.
template <int kBlocks, class P>
struct LanePlace {
  /// How many of a lane's rows are adjacent.
  static constexpr int kRun = kUsesFma<P> ? smaller(2 * kBlocks, 4) : 1;
  int lane = threadIdx.x % 32;

  DEVICE int row(int i) const {
    return (i / kRun * 8 + (kUsesFma<P> ? lane % 2 + lane / 8 * 2 : lane / 4)) * kRun + i % kRun;
  }
  DEVICE int first_column(int group) const {
    return group * 32 + (kUsesFma<P> ? lane / 2 : lane) % 4 * 8;
  }
};

/// Adds a tile's depth to a warp's sums. `a` and `b` are the warp's first rows.
template <class P, class Sum, int kBlocks, int kSums>
DEVICE void multiply_tile(Sum (&sums)[kBlocks][kSums], const char* a, const char* b) {
  using Element = typename P::Element;
  using Left = TileLayout<P::kTileM, P>;
  using Right = TileLayout<P::kTileN, P>;
  using Place = LanePlace<kBlocks, P>;
  const Place place;
  if constexpr (!kUsesFma<P>) {
    UNROLL for (int k = 0; k < P::kTileK * sizeof(Element); k += 32) {
      Pack<uint32, 4> left[kBlocks];
      UNROLL for (int block = 0; block < kBlocks; ++block) {
        left[block] = load_matrices(a + Left::offset(block * 16 + place.lane % 16, 0) + k +
                                    place.lane / 16 * 16);
      }
      multiply_warp<typename P::Operand>(sums, left, b + k, Right::kPitch);
    }
  } else {
#pragma unroll 8
    for (int k = 0; k < P::kTileK; ++k) {
      Pack<Element, Place::kRun> left[2 * kBlocks / Place::kRun];
      Pack<Element, 8> right[kSums / 16];
      UNROLL for (int i = 0; i < 2 * kBlocks; i += Place::kRun) {
        left[i / Place::kRun] = read<Pack<Element, Place::kRun>>(a + Left::offset(place.row(i), k));
      }
      UNROLL for (int group = 0; group < kSums / 16; ++group) right[group] =
          read<Pack<Element, 8>>(b + Right::offset(place.first_column(group), k));
      UNROLL for (int i = 0; i < 2 * kBlocks; ++i) {
        UNROLL for (int j = 0; j < kSums / 2; ++j) {
          sums[i / 2][j / 2 * 4 + i % 2 * 2 + j % 2] +=
              left[i / Place::kRun][i % Place::kRun] * right[j / 8][j % 8];
        }
      }
    }
  }
}

/// `Out` is indexed by (part, batch, row, column), or for a convolution by (part, row, group,
/// column).
template <class Left, class Right, class Out, class P>
DEVICE void product_tiled(const P& p) {
  using Index = typename P::Index;
  constexpr int kWarpsN = P::kThreads / 32 / P::kWarpsM;
  constexpr int kBlocks = P::kTileM / P::kWarpsM / 16, kColumns = P::kTileN / kWarpsN;
  using LeftLayout = TileLayout<P::kTileM, P>;
  using RightLayout = TileLayout<P::kTileN, P>;
  constexpr int kStageBytes = LeftLayout::kBytes + RightLayout::kBytes;
  begin_step(p);
  Index batch = swept(p, blockIdx.x, gridDim.x);
  const Index first_column = peel(batch, p.column_tiles) * P::kTileN;
  const Index first_row = peel(batch, p.row_tiles) * P::kTileM;
  const Index part = peel(batch, p.parts);
  const Index first_depth = part * p.part_depth,
              end_depth = smaller<Index>(first_depth + p.part_depth, p.depth);
  const int warp = threadIdx.x / 32;
  const LanePlace<kBlocks, P> place;
  const int warp_row = warp / kWarpsN * kBlocks * 16, warp_column = warp % kWarpsN * kColumns;

  TileLoader<Left, P::kTileM, false, P::kLeftTransposed, P> left;
  TileLoader<Right, P::kTileN, true, P::kRightTransposed, P> right;
  const auto fetch = [&](Index depth) {
    left.fetch(p, batch, first_row, p.rows, depth);
    right.fetch(p, batch, first_column, p.columns, depth);
  };
  wait_for_inputs(p);

  typename P::Sum sums[kBlocks][kColumns / 2] = {};
  fetch(first_depth);
  int stage = 0;
#pragma unroll 1
  for (Index depth = first_depth; depth < end_depth; depth += P::kTileK, stage ^= 1) {
    char* const a = shared_memory + stage * kStageBytes;
    char* const b = a + LeftLayout::kBytes;
    left.commit(p, a);
    right.commit(p, b);
    __syncthreads();
    if (depth + P::kTileK < end_depth) fetch(depth + P::kTileK);
    multiply_tile<P>(sums, a + LeftLayout::offset(warp_row, 0),
                     b + RightLayout::offset(warp_column, 0));
  }

  UNROLL for (int group = 0; group < kColumns / 32; ++group) {
    const Index column = first_column + warp_column + place.first_column(group);
    if (column >= p.columns) continue;
    const auto row_of = [&](int i) { return first_row + warp_row + place.row(i); };
    const auto at = [&](Index row) {
      return P::kGrouped ? typename Out::At{part, row, batch, column}
                         : typename Out::At{part, batch, row, column};
    };
    typename Out::Fetched fetched[2 * kBlocks];
    UNROLL for (int i = 0; i < 2 * kBlocks; ++i) fetched[i] =
        Out::fetch(p, at(smaller<Index>(row_of(i), p.rows - 1)));
    UNROLL for (int i = 0; i < 2 * kBlocks; ++i) {
      if (row_of(i) < p.rows)
        Out::apply(p, at(row_of(i)), fetched[i], results_of(sums[i / 2], group, i % 2));
    }
  }
}
