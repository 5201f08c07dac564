#include <cmath>
#include <limits>

#include "cpu/simd/simd.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

using ir::Combine;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <Combine kCombine>
HWY_INLINE Vector combined(Vector a, Vector b) {
  if constexpr (kCombine == Combine::sum) return hn::Add(a, b);
  if constexpr (kCombine == Combine::product) return hn::Mul(a, b);
  if constexpr (kCombine == Combine::min) return minimum(a, b);
  return maximum(a, b);
}

/// Calls `body` with `combine` as a constant.
HWY_INLINE void with_constant(Combine combine, const auto& body) {
  switch (combine) {
    case Combine::sum: return body(std::integral_constant<Combine, Combine::sum>());
    case Combine::product: return body(std::integral_constant<Combine, Combine::product>());
    case Combine::min: return body(std::integral_constant<Combine, Combine::min>());
    case Combine::max: return body(std::integral_constant<Combine, Combine::max>());
  }
}

/// Joins the vectors `term(i, lanes)` of a row, lane by lane. Four chains hide the latency.
HWY_INLINE Vector fold(int64_t count, float start, const auto& join, const auto& term) {
  Vector a = splat(start);
  Vector b = a;
  Vector c = a;
  Vector d = a;
  int64_t done = 0;
  for (; done + 4 * kLanes <= count; done += 4 * kLanes) {
    a = join(a, term(done, Whole{}));
    b = join(b, term(done + kLanes, Whole{}));
    c = join(c, term(done + 2 * kLanes, Whole{}));
    d = join(d, term(done + 3 * kLanes, Whole{}));
  }
  each_vector(count - done, [&](int64_t i, auto lanes) HWY_ATTR {
    a = join(a, lanes.or_else(term(done + i, lanes), splat(start)));
  });
  return join(join(a, b), join(c, d));
}

HWY_INLINE float sum_of(int64_t count, const auto& term) {
  const auto add = [](Vector a, Vector b) HWY_ATTR { return hn::Add(a, b); };
  return hn::GetLane(hn::SumOfLanes(kFloats, fold(count, 0, add, term)));
}

void across(Combine combine, const Matrix& in, float* out) {
  const float start = identity(combine);
  with_constant(combine, [&](auto how) HWY_ATTR {
    const auto join = [](Vector a, Vector b)
                          HWY_ATTR { return combined<decltype(how)::value>(a, b); };
    for (int64_t row = 0; row < in.rows; ++row) {
      const float* x = in.row(row);
      Vector all = fold(in.columns, start, join,
                        [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(x + i); });
      for (int half = kLanes / 2; half > 0; half /= 2) {
        const auto partners = hn::Xor(hn::Iota(kIntegers, 0), hn::Set(kIntegers, half));
        all = join(all, hn::TableLookupLanes(all, hn::IndicesFromVec(kFloats, partners)));
      }
      out[row] = hn::GetLane(all);
    }
  });
}

void down(Combine combine, const Matrix& matrix, const float* start, float* out) {
  const Matrix in = matrix;
  const Vector nothing = splat(identity(combine));
  with_constant(combine, [&](auto how) HWY_ATTR {
    each_vector(in.columns, [&](int64_t i, auto lanes) HWY_ATTR {
      Vector even = start != nullptr ? lanes.load(start + i) : nothing;
      Vector odd = nothing;
      int64_t row = 0;
      for (; row + 1 < in.rows; row += 2) {
        even = combined<how()>(even, lanes.load(in.row(row) + i));
        odd = combined<how()>(odd, lanes.load(in.row(row + 1) + i));
      }
      if (row < in.rows) even = combined<how()>(even, lanes.load(in.row(row) + i));
      lanes.store(in.rows > 1 ? combined<how()>(even, odd) : even, out + i);
    });
  });
}

void sliding(Combine combine, const Matrix& window, int64_t pitch, const Matrix& target) {
  const Matrix in = window;
  const Matrix out = target;
  if (in.rows == 0) return fill(out, identity(combine));
  with_constant(combine, [&](auto how) HWY_ATTR {
    for (int64_t row = 0; row < out.rows; ++row) {
      each_vector(out.columns, [&](int64_t i, auto lanes) HWY_ATTR {
        const int64_t first = row * pitch + i;
        Vector all = lanes.load(in.row(0) + first);
        for (int64_t tap = 1; tap < in.rows; ++tap) {
          all = combined<how()>(all, lanes.load(in.row(tap) + first));
        }
        lanes.store(all, out.row(row) + i);
      });
    }
  });
}

void softmax_rows(const Matrix& in, const Matrix& out, bool zero_masked_rows) {
  const int64_t count = in.columns;
  const auto larger = [](Vector a, Vector b) HWY_ATTR { return hn::Max(a, b); };
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in.row(row);
    float* y = out.row(row);
    const Vector tops = fold(count, -kInfinity, larger,
                             [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(x + i); });
    const float top = hn::GetLane(hn::MaxOfLanes(kFloats, tops));
    const bool masked = zero_masked_rows && top == -kInfinity;
    const Vector shift = splat(masked ? 0 : top);
    const float sum = sum_of(count, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vector weight = exp_of_negative(hn::Sub(lanes.load(x + i), shift));
      lanes.store(weight, y + i);
      return weight;
    });
    const Vector scale = splat(masked ? 0 : 1 / sum);
    each_vector(count, [&](int64_t i, auto lanes)
                           HWY_ATTR { lanes.store(hn::Mul(lanes.load(y + i), scale), y + i); });
  }
}

void normalize_rows(const Matrix& in, const Matrix& out, float epsilon, bool center) {
  const int64_t count = in.columns;
  const auto size = static_cast<float>(count);
  for (int64_t row = 0; row < in.rows; ++row) {
    const float* x = in.row(row);
    float* y = out.row(row);
    const auto element = [&](int64_t i, auto lanes) HWY_ATTR { return lanes.load(x + i); };
    const Vector mean = splat(center ? sum_of(count, element) / size : 0);
    const float squares = sum_of(count, [&](int64_t i, auto lanes) HWY_ATTR {
      const Vector centered = hn::Sub(element(i, lanes), mean);
      return hn::Mul(centered, centered);
    });
    const Vector scale = splat(1 / std::sqrt(squares / size + epsilon));
    each_vector(count, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.store(hn::Mul(hn::Sub(element(i, lanes), mean), scale), y + i);
    });
  }
}

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

HWY_EXPORT(across);
HWY_EXPORT(down);
HWY_EXPORT(sliding);
HWY_EXPORT(softmax_rows);
HWY_EXPORT(normalize_rows);

}  // namespace

float identity(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::sum: return 0;
    case ir::Combine::product: return 1;
    case ir::Combine::min: return std::numeric_limits<float>::infinity();
    case ir::Combine::max: break;
  }
  return -std::numeric_limits<float>::infinity();
}

void combine_across(ir::Combine combine, const Matrix& in, float* out) {
  HWY_DYNAMIC_DISPATCH(across)(combine, in, out);
}

void combine_down(ir::Combine combine, const Matrix& in, const float* start, float* out) {
  HWY_DYNAMIC_DISPATCH(down)(combine, in, start, out);
}

void combine_sliding(ir::Combine combine, const Matrix& in, int64_t pitch, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(sliding)(combine, in, pitch, out);
}

void softmax(const Matrix& in, const Matrix& out, bool zero_masked_rows) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(in, out, zero_masked_rows);
}

void normalize(const Matrix& in, const Matrix& out, float epsilon, bool center) {
  HWY_DYNAMIC_DISPATCH(normalize_rows)(in, out, epsilon, center);
}

}  // namespace stoker::cpu::simd
#endif
