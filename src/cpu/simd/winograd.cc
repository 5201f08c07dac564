#include "cpu/simd/winograd.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

using winograd::kPatch;
using winograd::kTile;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These lose less to rounding than
// the customary 1 and 2.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kA2 = kA * kA;
constexpr float kB2 = kB * kB;

HWY_INLINE Vector plus(Vector base, float factor, Vector x) {
  return hn::MulAdd(splat(factor), x, base);
}

struct WeightRule {
  static constexpr int kFrom = 3, kTo = kPatch;
  HWY_INLINE static std::array<Vector, kTo> apply(const std::array<Vector, kFrom>& g) {
    const auto at = [&](float x, float scale) HWY_ATTR {
      return hn::Div(plus(plus(g[0], x * x, g[2]), x, g[1]), splat(scale));
    };
    constexpr float kScaleA = 2 * kA2 * (kA2 - kB2);
    constexpr float kScaleB = 2 * kB2 * (kB2 - kA2);
    return {at(0, kA2 * kB2), at(kA, kScaleA),  at(-kA, kScaleA),
            at(kB, kScaleB),  at(-kB, kScaleB), g[2]};
  }
};

struct InputRule {
  static constexpr int kFrom = kPatch, kTo = kPatch;
  HWY_INLINE static std::array<Vector, kTo> apply(const std::array<Vector, kFrom>& d) {
    const Vector even_a = plus(d[4], -kB2, d[2]);
    const Vector odd_a = plus(d[3], -kB2, d[1]);
    const Vector even_b = plus(d[4], -kA2, d[2]);
    const Vector odd_b = plus(d[3], -kA2, d[1]);
    return {plus(plus(d[4], -(kA2 + kB2), d[2]), kA2 * kB2, d[0]),
            plus(even_a, kA, odd_a),
            plus(even_a, -kA, odd_a),
            plus(even_b, kB, odd_b),
            plus(even_b, -kB, odd_b),
            plus(plus(d[5], -(kA2 + kB2), d[3]), kA2 * kB2, d[1])};
  }
};

struct OutputRule {
  static constexpr int kFrom = kPatch, kTo = kTile;
  HWY_INLINE static std::array<Vector, kTo> apply(const std::array<Vector, kFrom>& m) {
    const Vector even_a = hn::Add(m[1], m[2]);
    const Vector odd_a = hn::Sub(m[1], m[2]);
    const Vector even_b = hn::Add(m[3], m[4]);
    const Vector odd_b = hn::Sub(m[3], m[4]);
    return {hn::Add(hn::Add(m[0], even_a), even_b), plus(hn::Mul(splat(kA), odd_a), kB, odd_b),
            plus(hn::Mul(splat(kA2), even_a), kB2, even_b),
            plus(plus(m[5], kA2 * kA, odd_a), kB2 * kB, odd_b)};
  }
};

/// Applies a rule along each row of a square of pixels, and then along each column.
template <class Rule>
HWY_INLINE void transform(int64_t channels, const auto& source, const auto& target) {
  each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    std::array<std::array<Vector, Rule::kFrom>, Rule::kTo> columns;
#pragma GCC unroll 6
    for (int y = 0; y < Rule::kFrom; ++y) {
      std::array<Vector, Rule::kFrom> row;
#pragma GCC unroll 6
      for (int x = 0; x < Rule::kFrom; ++x)
        row[x] = lanes.load(source(y * Rule::kFrom + x) + channel);
      const auto done = Rule::apply(row);
#pragma GCC unroll 6
      for (int x = 0; x < Rule::kTo; ++x) columns[x][y] = done[x];
    }
#pragma GCC unroll 6
    for (int x = 0; x < Rule::kTo; ++x) {
      const auto done = Rule::apply(columns[x]);
#pragma GCC unroll 6
      for (int y = 0; y < Rule::kTo; ++y) lanes.store(done[y], target(y * Rule::kTo + x) + channel);
    }
  });
}

HWY_INLINE auto rows_of(const Matrix& matrix) {
  return [first = matrix.row(0), stride = matrix.row_stride](int i) { return first + i * stride; };
}

void weights_to_points(const Matrix& taps, const Matrix& points) {
  transform<WeightRule>(points.columns, rows_of(taps), rows_of(points));
}

void patch_to_points(const winograd::Patch& pixels, const Matrix& points) {
  transform<InputRule>(points.columns, [&](int i) { return pixels[i]; }, rows_of(points));
}

void points_to_tile(const Matrix& points, const winograd::Outputs& pixels) {
  transform<OutputRule>(points.columns, rows_of(points), [&](int i) { return pixels[i]; });
}

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(weights_to_points);
HWY_EXPORT(patch_to_points);
HWY_EXPORT(points_to_tile);

}  // namespace

void winograd::transform_weights(const Matrix& taps, const Matrix& points) {
  HWY_DYNAMIC_DISPATCH(weights_to_points)(taps, points);
}

void winograd::transform_input(const Patch& pixels, const Matrix& points) {
  HWY_DYNAMIC_DISPATCH(patch_to_points)(pixels, points);
}

void winograd::transform_output(const Matrix& points, const Outputs& pixels) {
  HWY_DYNAMIC_DISPATCH(points_to_tile)(points, pixels);
}

}  // namespace stoker::cpu::simd
#endif
