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

// As in the IR, all four keep a NaN in x. On x86, Min and Max give their second operand if either
// is one, and elsewhere they may drop it.
inline constexpr bool kKeepsSecond = HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128;

HWY_INLINE Vector at_most(Vector x, Vector limit) {
  return kKeepsSecond ? hn::Min(limit, x) : hn::IfThenElse(hn::Gt(x, limit), limit, x);
}
HWY_INLINE Vector at_least(Vector x, Vector limit) {
  return kKeepsSecond ? hn::Max(limit, x) : hn::IfThenElse(hn::Lt(x, limit), limit, x);
}
HWY_INLINE Vector minimum(Vector a, Vector x) {
  return hn::IfThenElse(hn::IsNaN(a), a, at_most(x, a));
}
HWY_INLINE Vector maximum(Vector a, Vector x) {
  return hn::IfThenElse(hn::IsNaN(a), a, at_least(x, a));
}
HWY_INLINE Vector clamp(Vector x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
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

inline constexpr float kLog2E = 1.44269502F;
/// A sum with this is rounded to a whole number, and its last bits are that power's exponent field.
inline constexpr float kRounder = 0x1.8p23F + 127;

/// 2^n, given n + kRounder. It is 0 for -127 and infinity for 128.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
}

/// 2^x for x from -1/2 to 1/2.
HWY_INLINE Vector exp2_of_fraction(Vector x) {
  return polynomial(x, 1.0F, 0.693147004F, 0.240222424F, 0.0555073246F, 0.00967149995F,
                    0.00132651196F);
}

/// 2^x for x from -127, which gives 0, to 128, which gives infinity.
HWY_INLINE Vector bounded_exp2(Vector x) {
  const Vector rounded = hn::Add(x, splat(kRounder));
  const Vector fraction = hn::Sub(x, hn::Sub(rounded, splat(kRounder)));
  return hn::Mul(exp2_of_fraction(fraction), power_of_two(rounded));
}

/// Quicker than `exp`. It gives 0 for subnormal results, and is less exact the smaller they are.
HWY_INLINE Vector exp_of_negative(Vector x) {
  return bounded_exp2(at_least(hn::Mul(x, splat(kLog2E)), splat(-127)));
}

HWY_INLINE Vector exp(Vector unbounded) {
  const Vector x = clamp(unbounded, -105, 89);
  const Vector n = hn::Sub(hn::MulAdd(x, splat(kLog2E), splat(kRounder)), splat(kRounder));
  // Taking off n ln 2 in two parts is exact, and scaling by two factors reaches every float.
  const Vector rest = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Vector first = hn::MulAdd(n, splat(0.5F), splat(kRounder));
  const Vector second = hn::Add(hn::Sub(n, hn::Sub(first, splat(kRounder))), splat(kRounder));
  const Vector fraction = exp2_of_fraction(hn::Mul(rest, splat(kLog2E)));
  return hn::Mul(hn::Mul(fraction, power_of_two(first)), power_of_two(second));
}

/// scale / (1 + e^-x).
HWY_INLINE Vector logistic(Vector scale, Vector x) {
  const Vector power = clamp(hn::Mul(x, splat(-kLog2E)), -127, 128);
  return hn::Div(scale, hn::Add(splat(1), bounded_exp2(power)));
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
  const Vector log2 =
      polynomial(t, -0.999999821F, -1.1511147F, -0.459120512F, -0.0527904257F, 0.00752556557F,
                 -0.000512575614F, -2.49105633e-05F, 5.00473288e-06F);
  return hn::IfThenZeroElse(hn::Gt(t, splat(6)), bounded_exp2(log2));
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
