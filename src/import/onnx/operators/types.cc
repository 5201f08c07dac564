#include "import/onnx/convolution.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Rounding rounding_of(const Node& n) {
  const std::string_view mode = n.choice("round_mode", {"up", "down", "nearest"});
  using enum Rounding::Power;
  return {n.flag("saturate", true), mode == "up" ? up : mode == "down" ? down : nearest};
}

Variables cast_to(const Node& n, ElementType type) {
  return {encode(decode(n.typed(0)), type, rounding_of(n))};
}

/// A scale or zero point, shaped to broadcast against `x`. It is for the whole tensor, for each
/// index of `axis`, or for each `block` of those.
Value spread(Value parameter, Value x, int64_t axis, int64_t block = 0) {
  if (count_of(parameter) == 1) return reshape(parameter, {});
  const int place = checked_axis(axis, x.rank());
  if (block <= 0) return parameter.rank() == 1 ? along(parameter, place, x.rank()) : parameter;
  return gather(parameter, iota(x.builder(), x.dim(place)) / Dim(block), place);
}

/// Input `index` less the zero point at input `zero`, exactly.
Value centered(const Node& n, int index, int zero, int64_t axis, int64_t block = 0) {
  const Value stored = decode(n.typed(index));
  const DataType type = is_float(stored.element()) ? DataType::float32 : DataType::int32;
  const Value x = cast(stored, type);
  return n.optional(zero) ? x - spread(cast(decode(n.typed(zero)), type), x, axis, block) : x;
}

/// Input `index` is followed by its scale and zero point.
Value dequantized(const Node& n, int index, int64_t axis, int64_t block = 0) {
  const Value x = as_float(centered(n, index, index + 2, axis, block));
  return x * spread(as_float(decode(n.typed(index + 1))), x, axis, block);
}

/// `scaled` is already divided by the scale. `zero` may be null.
Typed quantized(Value scaled, Value zero, ElementType type, const Rounding& rounding = {}) {
  const bool is_integer = type.narrow == nullptr || type.narrow->kind == Narrow::Kind::integer;
  Value x = is_integer ? apply(Function::round, as_float(scaled)) : as_float(scaled);
  if (zero) x = x + as_float(zero);
  if (is_integer) x = clamp(x, range_of(type).first, range_of(type).second);
  return encode(x, type, rounding);
}

Variables quantize_linear(const Node& n) {
  const int64_t axis = n.integer("axis", 1), block = n.integer("block_size", 0);
  const Value scale = decode(n.typed(1));
  const DataType precision =
      n.type("precision", {is_float(scale.element()) ? scale.element() : DataType::float32})
          .storage;
  const Value scaled = cast(n[0], precision) / spread(cast(scale, precision), n[0], axis, block);
  if (!n.optional(2)) {
    return {quantized(scaled, {}, n.type("output_dtype", {DataType::uint8}), rounding_of(n))};
  }
  const Value zero = spread(decode(n.typed(2)), n[0], axis, block);
  return {quantized(scaled, zero, n.typed(2).type(), rounding_of(n))};
}

Value dequantize_linear(const Node& n) {
  const Value y = dequantized(n, 0, n.integer("axis", 1), n.integer("block_size", 0));
  return cast(y, n.type("output_dtype", {decode(n.typed(1)).element()}).storage);
}

Variables dynamic_quantize_linear(const Node& n) {
  const Value all = flatten(n[0]);
  const Value low = minimum(only_element(reduce(Combine::min, all, {0})), 0.0);
  const Value high = maximum(only_element(reduce(Combine::max, all, {0})), 0.0);
  const Value scale = where(high > low, (high - low) / 255.0, 1.0);
  const Typed zero = quantized(-low / scale, {}, {DataType::uint8});
  return {quantized(n[0] / scale, zero.value, {DataType::uint8}), scale, zero};
}

/// The QLinear operators have the result's scale and zero point as inputs 6 and 7.
Variables requantized(const Node& n, Value y) {
  const Value scaled = y / as_float(only_element(n[6]));
  return {quantized(scaled, only_element(decode(n.typed(7))), n.typed(7).type())};
}

Variables qlinear_conv(const Node& n) {
  Value bias;
  if (n.optional(8)) bias = as_float(n[8]) * flatten(n[1]) * flatten(n[4]);
  return requantized(n, convolution(n, dequantized(n, 0, 1), dequantized(n, 3, 0), bias));
}

Variables qlinear_matmul(const Node& n) {
  return requantized(n, matmul(dequantized(n, 0, -2), dequantized(n, 3, -1)));
}

constexpr Operator kOperators[] = {
    {"Cast", [](const Node& n) { return cast_to(n, element_type(n.integer("to"))); }},
    {"CastLike", [](const Node& n) { return cast_to(n, n.typed(1).type()); }},
    {"ConvInteger",
     [](const Node& n) { return convolution(n, centered(n, 0, 2, 1), centered(n, 1, 3, 0), {}); }},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize_linear},
    {"MatMulInteger",
     [](const Node& n) { return matmul(centered(n, 0, 2, -2), centered(n, 1, 3, -1)); }},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear},
};

}  // namespace

constexpr Family kTypes{"Casts and quantization", kOperators};

}  // namespace stoker::import::onnx
