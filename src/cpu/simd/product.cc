#include "cpu/simd/product.h"

#include <algorithm>
#include <utility>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/product.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

/// A tile's sums fill most of the registers, of which there are 32 or 16.
constexpr int kPanelVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kPanelWidth = kPanelVectors * kLanes;
constexpr int kTileRows = 6;
/// With one vector to a row, fewer sums than this would wait for each other.
constexpr int kNarrowTileRows = 10;
/// A panel is used in slices of at most this depth. Two fit the second-level cache.
constexpr int64_t kSliceDepth = 512;
constexpr int64_t kCacheLine = 64;

/// All rows of the left operand times one slice of a panel.
struct Pass {
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t depth;
  /// What the sums start from, or null for 0.
  const float* start;
  int64_t start_stride;
  float* out;
  int64_t out_stride;
  float floor;
  /// How much of a row's last vector counts.
  Part last;
  /// Runs through the next slice, this many bytes for each step of depth. It is only prefetched.
  uintptr_t ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tiles(Pass& pass, int64_t tiles) {
  const auto each_sum = [&](const auto& body) HWY_ATTR {
#pragma GCC unroll 16
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v + 1 < kVectors; ++v) body(row, v, Whole{});
      body(row, kVectors - 1, pass.last);
    }
  };
  for (int64_t tile = 0; tile < tiles; ++tile) {
    Vector sums[kRows][kVectors];
    const float* start = pass.start;
    const int64_t start_stride = pass.start_stride;
    float* out = pass.out;
    const int64_t out_stride = pass.out_stride;
    each_sum([&](int row, int v, auto lanes) HWY_ATTR {
      sums[row][v] =
          start != nullptr ? lanes.load(start + row * start_stride + v * kLanes) : splat(0);
    });

    const float* a = pass.a;
    const int64_t a_stride = pass.a_stride;
    uintptr_t ahead = pass.ahead;
    const int64_t ahead_step = pass.ahead_step;
    const float* const end = pass.b + pass.depth * kVectors * kLanes;
    for (const float* b = pass.b; b != end; b += kVectors * kLanes, ++a, ahead += ahead_step) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      Vector weights[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) weights[v] = hn::LoadU(kFloats, b + v * kLanes);
#pragma GCC unroll 16
      for (int row = 0; row < kRows; ++row) {
        const Vector x = splat(a[row * a_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[row][v] = hn::MulAdd(x, weights[v], sums[row][v]);
      }
    }

    const Vector floor = splat(pass.floor);
    each_sum([&](int row, int v, auto lanes) HWY_ATTR {
      lanes.store(at_least(sums[row][v], floor), out + row * out_stride + v * kLanes);
    });
    pass.a += kRows * a_stride;
    pass.out += kRows * out_stride;
    if (start != nullptr) pass.start += kRows * start_stride;
    pass.ahead = ahead;
  }
}

/// Calls the instance for `rows` and `vectors`, which are at most the template's.
template <int kRows, int kVectors>
void multiply_up_to(int64_t rows, int64_t vectors, Pass& pass, int64_t tiles) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_up_to<kRows - 1, kVectors>(rows, vectors, pass, tiles);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return multiply_up_to<kRows, kVectors - 1>(rows, vectors, pass, tiles);
  }
  multiply_tiles<kRows, kVectors>(pass, tiles);
}

void multiply_panels(const Matrix& a, const Panels& b, const float* bias, const Matrix& out,
                     float floor) {
  const int64_t slices = std::max<int64_t>(ceil_div(b.depth, kSliceDepth), 1);
  const int64_t slice = ceil_div(b.depth, slices);
  const float* weights = b.data;
  for (int64_t column = 0; column < b.columns; column += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, b.columns - column);
    const int64_t vectors = ceil_div(width, kLanes);
    // Tiles differ by at most a row, so that none is too short to keep the multipliers busy.
    const int64_t tiles = ceil_div(out.rows, vectors == 1 ? kNarrowTileRows : kTileRows);
    const int64_t rows = out.rows / tiles;
    const int64_t taller = out.rows % tiles;
    const auto multiply = vectors == 1 ? multiply_up_to<kNarrowTileRows, 1>
                                       : multiply_up_to<kTileRows, kPanelVectors>;
    for (int64_t i = 0; i < slices; ++i) {
      const int64_t depth = std::min(slice, b.depth - i * slice);
      const float* next = weights + depth * vectors * kLanes;
      const float* first = bias != nullptr ? bias + column : nullptr;
      Pass pass{
          .a = a.row(0) + i * slice,
          .a_stride = a.row_stride,
          .b = std::exchange(weights, next),
          .depth = depth,
          .start = i == 0 ? first : out.row(0) + column,
          .start_stride = i == 0 ? 0 : out.row_stride,
          .out = out.row(0) + column,
          .out_stride = out.row_stride,
          .floor = i + 1 == slices ? floor : -INFINITY,
          .last = {width - (vectors - 1) * kLanes},
          .ahead = reinterpret_cast<uintptr_t>(next),
          .ahead_step = std::min(ceil_div(vectors * kLanes * sizeof(float), tiles), kCacheLine)};
      if (taller > 0) multiply(rows + 1, vectors, pass, taller);
      multiply(rows, vectors, pass, tiles - taller);
    }
  }
}

void pack_panels(const Matrix& from, const Panels& to) {
  for (int64_t column = 0; column < to.columns; column += kPanelWidth) {
    const int64_t width = std::min(kPanelWidth, to.columns - column);
    const Matrix panel =
        Matrix::dense(to.data + column * to.depth, to.depth, round_up(width, kLanes));
    if (width < panel.columns) fill(Matrix::dense(panel.data, 1, panel.rows * panel.columns), 0);
    copy(from.part({{0, to.depth}, {column, width}}), panel.part({{0, to.depth}, {0, width}}));
  }
}

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(multiply_panels);
HWY_EXPORT(pack_panels);

}  // namespace

void pack(const Matrix& from, const Panels& to) { HWY_DYNAMIC_DISPATCH(pack_panels)(from, to); }

void multiply(const Matrix& a, const Panels& b, const float* bias, const Matrix& out, float floor) {
  HWY_DYNAMIC_DISPATCH(multiply_panels)(a, b, bias, out, floor);
}

}  // namespace stoker::cpu::simd
#endif
