#include "import/onnx/element_type.h"

#include <cmath>

#include "base/error.h"

namespace stoker::import::onnx {
namespace {

using enum Narrow::Kind;

constexpr Narrow kE4M3{top_nan, 8, 3, 7}, kE4M3Unsigned0{negative_nan, 8, 3, 8};
constexpr Narrow kE5M2{ieee, 8, 2, 15}, kE5M2Unsigned0{negative_nan, 8, 2, 16};
constexpr Narrow kE2M1{finite, 4, 1, 1}, kE8M0{power, 8, 0, 127};
constexpr Narrow kInteger4{integer, 4}, kInteger2{integer, 2};

int sign_bit(const Narrow& format) { return 1 << (format.bits - 1); }

/// The code of the greatest finite number.
int top_code(const Narrow& format) {
  if (format.kind == ieee) return sign_bit(format) - 1 - (1 << format.mantissa_bits);
  return sign_bit(format) - (format.kind == top_nan ? 2 : 1);
}

double number_of(const Narrow& format, int code) {
  if (format.kind == power) return code == 255 ? NAN : std::ldexp(1.0, code - format.bias);
  if (format.kind == negative_nan && code == sign_bit(format)) return NAN;
  if (code >= sign_bit(format)) return -number_of(format, code - sign_bit(format));
  if (code > top_code(format)) {
    return format.kind == ieee && code == top_code(format) + 1 ? kInfinity : NAN;
  }
  const int unit = 1 << format.mantissa_bits;
  const int exponent = std::max(code / unit, 1);
  return std::ldexp(code - (exponent - 1) * unit, exponent - format.bias - format.mantissa_bits);
}

Value table(ir::Builder& builder, DataType type, const std::vector<double>& entries) {
  return constant(builder, ir::Literal::from_floats(type, {std::ssize(entries)}, entries));
}

/// How many of the ascending `edges` are at most `x`, by bisection. There are 2^n - 1.
Value edges_reached(Value x, const std::vector<double>& edges) {
  const Value entries = table(x.builder(), x.element(), edges);
  Value count = scalar(x.builder(), DataType::int32, 0);
  for (size_t step = (edges.size() + 1) / 2; step > 0; step /= 2) {
    const Value next = count + static_cast<double>(step);
    count = select(x >= gather(entries, next - 1.0, 0), next, count);
  }
  return count;
}

double just_above(double edge, DataType type) {
  return type == DataType::float64 ? std::nextafter(edge, kInfinity)
                                   : std::nextafter(static_cast<float>(edge), INFINITY);
}

Value encode_power(Value x, const Narrow& format, const Rounding& rounding) {
  std::vector<double> edges;
  for (int code = 0; code < 255; ++code) {
    const double low = number_of(format, code);
    edges.push_back(rounding.power == Rounding::Power::up
                        ? just_above(low, x.element())
                        : low * (rounding.power == Rounding::Power::down ? 2 : 1.5));
  }
  const Value magnitude = apply(Function::abs, x);
  const Value code = edges_reached(magnitude, edges);
  const Value ranged = rounding.saturate ? minimum(code, 254.0)
                                         : replace(code, magnitude < number_of(format, 0), 255.0);
  return replace(ranged, apply(Function::is_nan, x), 255.0);
}

Value encode_float(Value x, const Narrow& format, bool saturate) {
  // Codes ascend with the magnitude, and a tie goes to the even one.
  const int top = top_code(format);
  std::vector<double> edges;
  for (int code = 0; code <= top; ++code) {
    const double low = number_of(format, code);
    const double gap =
        code < top ? number_of(format, code + 1) - low : low - number_of(format, code - 1);
    edges.push_back(code % 2 == 0 ? just_above(low + gap / 2, x.element()) : low + gap / 2);
  }
  edges.resize(2 * sign_bit(format) - 1, NAN);
  // One past the top is each format's code for what overflows.
  Value code = edges_reached(apply(Function::abs, x), edges);
  if (saturate || format.kind == finite) code = minimum(code, Dim(top));

  Value negative = (x < 0.0) | (1.0 / x < 0.0);
  if (format.kind == negative_nan) negative = negative & (code > 0.0);
  code = select(negative, apply(Function::bit_or, code, Dim(sign_bit(format))), code);
  const int quiet_nan = format.kind == ieee ? top + 3 : top + 1;
  return replace(code, apply(Function::is_nan, x), Dim(quiet_nan));
}

}  // namespace

ElementType element_type(int64_t number) {
  using enum DataType;
  switch (number) {
    case 1: return {float32};
    case 2: return {uint8};
    case 3: return {int8};
    case 4: return {uint16};
    case 5: return {int16};
    case 6: return {int32};
    case 7: return {int64};
    case 8: fail("strings are not supported");
    case 9: return {boolean};
    case 10: return {float16};
    case 11: return {float64};
    case 12: return {uint32};
    case 13: return {uint64};
    case 14:
    case 15: fail("complex numbers are not supported");
    case 16: return {bfloat16};
    case 17: return {uint8, &kE4M3};
    case 18: return {uint8, &kE4M3Unsigned0};
    case 19: return {uint8, &kE5M2};
    case 20: return {uint8, &kE5M2Unsigned0};
    case 21: return {uint8, &kInteger4};
    case 22: return {int8, &kInteger4};
    case 23: return {uint8, &kE2M1};
    case 24: return {uint8, &kE8M0};
    case 25: return {uint8, &kInteger2};
    case 26: return {int8, &kInteger2};
    default: fail("element type {} is unknown", number);
  }
}

Value decode(const Typed& tensor) {
  if (tensor.narrow == nullptr || tensor.narrow->kind == integer) return tensor.value;
  std::vector<double> numbers(size_t{1} << tensor.narrow->bits);
  for (int code = 0; code < numbers.size(); ++code) numbers[code] = number_of(*tensor.narrow, code);
  return gather(table(tensor.value.builder(), DataType::float32, numbers),
                cast(tensor.value, DataType::int32), 0);
}

Typed encode(Value x, ElementType type, const Rounding& rounding) {
  if (type.narrow == nullptr) return {cast(x, type.storage)};
  const Narrow& format = *type.narrow;
  Value code;
  if (format.kind == integer) {
    const auto [least, greatest] = range_of(type);
    const Value whole = cast(x, DataType::int32);
    // Integers wrap. A float out of range is undefined, and ONNX's reference makes it 0.
    code = is_float(x.element()) ? where((whole >= least) & (whole <= greatest), whole, 0.0)
                                 : ((whole - least) & (greatest - least)) + least;
  } else {
    const Value real = x.element() == DataType::float64 ? x : as_float(x);
    code = format.kind == power ? encode_power(real, format, rounding)
                                : encode_float(real, format, rounding.saturate);
  }
  return {cast(code, type.storage), &format};
}

std::pair<double, double> range_of(ElementType type) {
  const int bits =
      type.narrow != nullptr ? type.narrow->bits : 8 * static_cast<int>(size_of(type.storage));
  const double count = std::ldexp(1.0, bits);
  const double least = type.storage < DataType::uint8 ? -count / 2 : 0;
  return {least, least + count - 1};
}

}  // namespace stoker::import::onnx
