#include <cmath>

#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

using F = Function;

template <Function kFunction>
Value unary(const Node& n) {
  return apply(kFunction, n[0]);
}

template <Function kFunction>
Value binary(const Node& n) {
  return apply(kFunction, n[0], n[1]);
}

template <Function kFunction>
Value fold(const Node& n) {
  Value result = n[0];
  for (int i = 1; i < n.input_count(); ++i) result = apply(kFunction, result, n[i]);
  return result;
}

/// By squaring, since a float can't hold every integer power.
Value integer_power(Value base, Value exponent) {
  Value result = scalar_like(base, 1), square = base;
  // With a greater exponent, all but 0, 1 and -1 overflow.
  for (int64_t bit = 1; bit < 64; bit *= 2, square = square * square) {
    result = select((exponent & Dim(bit)) > 0.0, result * square, result);
  }
  const Value vanishes = ((exponent < 0.0) & (apply(F::abs, base) > 1.0)) |
                         (logical_not(equal(exponent, 0.0)) & equal(base, 0.0));
  return replace(result, vanishes, 0.0);
}

Value power(const Node& n) {
  const Value base = n[0], exponent = n[1];
  if (exponent.rank() == 0 && n.builder().uniform(exponent) == 2.0) return base * base;
  if (is_float(base.element())) return apply(F::pow, base, cast(exponent, base.element()));
  if (!is_float(exponent.element())) return integer_power(base, as_index(exponent));
  const Value real =
      apply(F::pow, cast(base, DataType::float64), cast(exponent, DataType::float64));
  // A device's pow may land just under a whole number, which the cast would then miss.
  return cast(real * (1 + 0x1p-50), base.element());
}

Value mod(const Node& n) {
  if (n.flag("fmod")) return apply(F::rem, n[0], n[1]);
  const Value rest = modulo(n[0], n[1]);
  if (!is_float(rest.element())) return rest;
  return replace(rest, equal(rest, 0.0), where(n[1] < 0.0, scalar_like(rest, -0.0), 0.0));
}

Value sign(const Node& n) {
  return replace(replace(n[0], n[0] > 0.0, 1.0), n[0] < 0.0, -scalar_like(n[0], 1));
}

Value clip(const Node& n) {
  Value x = n[0];
  if (const Value low = n.setting("min", 1)) x = maximum(x, cast(only_element(low), x.element()));
  if (const Value high = n.setting("max", 2)) x = minimum(x, cast(only_element(high), x.element()));
  return x;
}

Value is_inf(const Node& n) {
  const Value x = decode(n.typed(0));
  return equal(x, n.flag("detect_positive", true) ? kInfinity : NAN) |
         equal(x, n.flag("detect_negative", true) ? -kInfinity : NAN);
}

Value bit_shift(const Node& n) {
  const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return apply(left ? F::shift_left : F::shift_right, n[0], n[1]);
}

constexpr Operator kOperators[] = {
    {"Abs", unary<F::abs>},
    {"Acos", unary<F::acos>},
    {"Acosh", unary<F::acosh>},
    {"Add", binary<F::add>},
    {"And", binary<F::bit_and>},
    {"Asin", unary<F::asin>},
    {"Asinh", unary<F::asinh>},
    {"Atan", unary<F::atan>},
    {"Atanh", unary<F::atanh>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<F::bit_and>},
    {"BitwiseNot", [](const Node& n) { return -n[0] - 1.0; }},
    {"BitwiseOr", binary<F::bit_or>},
    {"BitwiseXor", binary<F::bit_xor>},
    {"Ceil", unary<F::ceil>},
    {"Clip", clip},
    {"Cos", unary<F::cos>},
    {"Cosh", unary<F::cosh>},
    {"Div", binary<F::div>},
    {"Equal", binary<F::equal>},
    {"Erf", unary<F::erf>},
    {"Exp", unary<F::exp>},
    {"Expm1", unary<F::expm1>},
    {"Floor", unary<F::floor>},
    {"Greater", [](const Node& n) { return n[0] > n[1]; }},
    {"GreaterOrEqual", [](const Node& n) { return n[0] >= n[1]; }},
    {"IsInf", is_inf},
    {"IsNaN", [](const Node& n) { return apply(F::is_nan, decode(n.typed(0))); }},
    {"Less", binary<F::less>},
    {"LessOrEqual", binary<F::less_equal>},
    {"Log", unary<F::log>},
    {"Log1p", unary<F::log1p>},
    {"Max", fold<F::max>},
    {"Mean", [](const Node& n) { return fold<F::add>(n) / Dim(n.input_count()); }, kWiden},
    {"Min", fold<F::min>},
    {"Mod", mod},
    {"Mul", binary<F::mul>},
    {"Neg", unary<F::neg>},
    {"Not", [](const Node& n) { return logical_not(n[0]); }},
    {"Or", binary<F::bit_or>},
    {"Pow", power},
    {"Reciprocal", [](const Node& n) { return 1.0 / n[0]; }},
    {"Round", unary<F::round>},
    {"Sign", sign},
    {"Sin", unary<F::sin>},
    {"Sinh", unary<F::sinh>},
    {"Sqrt", unary<F::sqrt>},
    {"Sub", binary<F::sub>},
    {"Sum", fold<F::add>},
    {"Tan", unary<F::tan>},
    {"Where", [](const Node& n) { return select(n[0], n[1], n[2]); }},
    {"Xor", binary<F::bit_xor>},
};

}  // namespace

constexpr Family kArithmetic{"Arithmetic, comparison and logic", kOperators};

}  // namespace stoker::import::onnx
