// Vectors of float32 and functions on them. Highway includes this once for each instruction set.
#if defined(STOKER_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef STOKER_SIMD_MATH_INL_H
#undef STOKER_SIMD_MATH_INL_H
#else
#define STOKER_SIMD_MATH_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr Integers kIntegers;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// Access to a whole vector.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void store(Vector value, float* to) const { hn::StoreU(value, kFloats, to); }
  HWY_INLINE Vector or_else(Vector value, Vector /*rest*/) const { return value; }
};

/// Access to the first `count` lanes only.
struct Part {
  int64_t count;

  HWY_INLINE Vector load(const float* from) const {
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
    float lanes[kLanes] = {};
    for (int64_t i = 0; i < count; ++i) lanes[i] = from[i];
    return hn::LoadU(kFloats, lanes);
#else
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#endif
  }
  HWY_INLINE void store(Vector value, float* to) const {
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
    float lanes[kLanes];
    hn::StoreU(value, kFloats, lanes);
    for (int64_t i = 0; i < count; ++i) to[i] = lanes[i];
#else
    hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#endif
  }
  HWY_INLINE Vector or_else(Vector value, Vector rest) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), value, rest);
  }
};

/// Calls `body(i, lanes)` for each vector of `count` elements, where `lanes` is a Whole or a Part.
template <class Body>
HWY_INLINE void each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (i < count) body(i, Part{count - i});
}

// As in the IR, these keep a NaN, which the instructions of the same name may drop.
HWY_INLINE Vector minimum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Vector maximum(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
HWY_INLINE Vector at_most(Vector x, float limit) {
  return hn::IfThenElse(hn::Gt(x, splat(limit)), splat(limit), x);
}
HWY_INLINE Vector at_least(Vector x, float limit) {
  return hn::IfThenElse(hn::Lt(x, splat(limit)), splat(limit), x);
}

/// From the constant term up. The coefficients below are minimax fits, each within 1e-7 of its
/// function over the range that it serves.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// e^x as `fraction` times two to the `power`.
struct Exponential {
  Vector fraction;
  hn::Vec<Integers> power;
};

HWY_INLINE Exponential exponential(Vector x) {
  const Vector rounder = splat(0x1.8p23F);  // A sum with it has the integer in its last bits.
  const Vector sum = hn::MulAdd(x, splat(1.44269502F), rounder);
  const Vector n = hn::Sub(sum, rounder);
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  return {
      polynomial(r, 1.0F, 0.999999702F, 0.499991477F, 0.166676313F, 0.0418980159F, 0.00829063728F),
      hn::Sub(hn::BitCast(kIntegers, sum), hn::BitCast(kIntegers, rounder))};
}

/// 0 for -127 and infinity for 128.
HWY_INLINE Vector power_of_two(hn::Vec<Integers> power) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(power, hn::Set(kIntegers, 127))));
}

/// For x from -88, which gives 0, to 89, which gives infinity.
HWY_INLINE Vector bounded_exp(Vector x) {
  const Exponential e = exponential(x);
  return hn::Mul(e.fraction, power_of_two(e.power));
}

/// Gives 0 in place of subnormal numbers.
HWY_INLINE Vector exp_of_negative(Vector x) { return bounded_exp(at_least(x, -88)); }

HWY_INLINE Vector exp(Vector x) {
  const Exponential e = exponential(at_most(at_least(x, -105), 89));
  const auto half = hn::ShiftRight<1>(e.power);
  return hn::Mul(hn::Mul(e.fraction, power_of_two(half)), power_of_two(hn::Sub(e.power, half)));
}

/// scale / (1 + e^-x).
HWY_INLINE Vector logistic(Vector scale, Vector x) {
  return hn::Div(scale, hn::Add(splat(1), exp_of_negative(at_most(hn::Neg(x), 89))));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector near = hn::Mul(x, polynomial(square, 1.0F, -0.333332837F, 0.133315146F,
                                            -0.0537451468F, 0.0206552241F, -0.00572163519F));
  const Vector far = hn::Sub(splat(1), logistic(splat(2), hn::Mul(size, splat(-2))));
  return hn::IfThenElse(hn::Lt(size, splat(0.625F)), near, hn::CopySign(far, x));
}

/// The chance that a standard normal value exceeds t, which isn't negative.
HWY_INLINE Vector normal_tail(Vector t) {
  const Vector log = polynomial(t, -0.693147063F, -0.797891915F, -0.318238109F, -0.0365915336F,
                                0.0052163247F, -0.000355290336F, -1.72666878e-05F, 3.46901629e-06F);
  return hn::IfThenZeroElse(hn::Gt(t, splat(6)), bounded_exp(log));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near = hn::Mul(x, polynomial(hn::Mul(x, x), 1.12837911F, -0.3761262F, 0.112833932F,
                                            -0.0268354341F, 0.00511598168F, -0.000676109688F));
  const Vector far =
      hn::MulAdd(normal_tail(hn::Mul(size, splat(1.41421356F))), splat(-2), splat(1));
  return hn::IfThenElse(hn::Lt(size, splat(0.75F)), near, hn::CopySign(far, x));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  return logistic(x, hn::Mul(x, polynomial(hn::Mul(x, x), 1.59576912F, 0.0713548163F)));
}

}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
