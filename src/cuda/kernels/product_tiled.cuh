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
      return tile + (kIsRight ? interleaved(row) : row) * P::kPitch + depth * sizeof(Element);
    };
    UNROLL for (int i = 0; i < kCount; ++i) {
      if (!is_mine(i)) continue;
      const Vector vector = inside_[i] ? vector_of(p, i) : Vector{};
      if constexpr (kTransposed) {
        const auto elements = bit_cast<Pack<Element, In::kWidth>>(vector);
        UNROLL for (int j = 0; j < In::kWidth; ++j)
            write(place(row_of(i) + j, depth_of(i)), elements[j]);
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

/// Which of a block's 8 rows and 4 sets of columns a lane's sums are. Tensor cores dictate theirs.
/// For FMA, close lanes share both operands' addresses, which lets shared memory serve them at
/// once.
template <class P>
DEVICE int2 lane_place() {
  const int lane = threadIdx.x % 32;
  if constexpr (kSame<typename P::Operand, None>) return {lane % 2 + lane / 8 * 2, lane / 2 % 4};
  return {lane / 4, lane % 4};
}

/// Adds a tile's depth to a warp's sums. `a` and `b` are the warp's first rows.
template <class P, class Sum, int kBlocks, int kSums>
DEVICE void multiply_tile(Sum (&sums)[kBlocks][kSums], const char* a, const char* b) {
  using Element = typename P::Element;
  const int lane = threadIdx.x % 32;
  constexpr int kBytes = P::kTileK * sizeof(Element);
  if constexpr (!kSame<typename P::Operand, None>) {
    UNROLL for (int k = 0; k < kBytes; k += 32) {
      Pack<uint32, 4> left[kBlocks];
      UNROLL for (int block = 0; block < kBlocks; ++block) {
        left[block] = load_matrices(a + (block * 16 + lane % 16) * P::kPitch + k + lane / 16 * 16);
      }
      multiply_warp<typename P::Operand>(sums, left, b + k, P::kPitch);
    }
  } else {
    const auto [my_row, my_columns] = lane_place<P>();
    using Chunk = Pack<Element, 16 / sizeof(Element)>;

#pragma unroll 1
    for (int k = 0; k < kBytes; k += 16) {
      Chunk left[kBlocks][2];
      UNROLL for (int row = 0; row < 2 * kBlocks; ++row) {
        left[row / 2][row % 2] = read<Chunk>(a + (row * 8 + my_row) * P::kPitch + k);
      }
      UNROLL for (int column = 0; column < kSums / 2; ++column) {
        const auto right =
            read<Chunk>(b + (column / 2 * 8 + my_columns * 2 + column % 2) * P::kPitch + k);
        UNROLL for (int i = 0; i < 16 / sizeof(Element); ++i) {
          UNROLL for (int row = 0; row < 2 * kBlocks; ++row) {
            sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2] +=
                left[row / 2][row % 2][i] * right[i];
          }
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
  constexpr int kStageBytes = (P::kTileM + P::kTileN) * P::kPitch;
  begin_step(p);
  Index batch = swept(p, blockIdx.x, gridDim.x);
  const Index first_column = peel(batch, p.column_tiles) * P::kTileN;
  const Index first_row = peel(batch, p.row_tiles) * P::kTileM;
  const Index part = peel(batch, p.parts);
  const Index first_depth = part * p.part_depth,
              end_depth = smaller<Index>(first_depth + p.part_depth, p.depth);
  const int warp = threadIdx.x / 32;
  const int2 mine = lane_place<P>();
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
    char* const b = a + P::kTileM * P::kPitch;
    left.commit(p, a);
    right.commit(p, b);
    __syncthreads();
    if (depth + P::kTileK < end_depth) fetch(depth + P::kTileK);
    multiply_tile<P>(sums, a + warp_row * P::kPitch, b + warp_column * P::kPitch);
  }

  UNROLL for (int group = 0; group < kColumns / 32; ++group) {
    const Index column = first_column + warp_column + group * 32 + mine.y * 8;
    if (column >= p.columns) continue;
    const auto row_of = [&](int i) { return first_row + warp_row + i * 8 + mine.x; };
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
