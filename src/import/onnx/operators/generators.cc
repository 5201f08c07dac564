#include <bit>
#include <numbers>

#include "base/hash.h"
#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Variables constant_node(const Node& n) {
  if (n.has("value")) return {n.tensor("value")};
  for (const char* name : {"value_int", "value_float"}) {
    if (n.has(name)) return {only_element(n.setting(name, 0))};
  }
  if (n.has("value_ints")) return {n.setting("value_ints", 0)};
  if (n.has("value_floats")) return {as_float(n.setting("value_floats", 0))};
  fail("strings and sparse constants are not supported");
}

Variables constant_of_shape(const Node& n) {
  const Typed fill =
      n.has("value") ? n.tensor("value") : Typed{scalar(n.builder(), DataType::float32, 0)};
  return {Typed{broadcast(only_element(fill.value), extents_of(n[0])), fill.narrow}};
}

Dim range_length(Value span, Value delta) {
  if (is_float(span.element())) {
    return extent_of(maximum(as_index(apply(Function::ceil, span / delta)), 0.0));
  }
  const auto step = constant_integers(delta);
  if (step && step->front() == 0) fail("its step is 0");
  if (const auto known = known_dim(span); known && step) {
    const Dim sign = step->front() > 0 ? 1 : -1;
    return ir::max(ceil_div(*known * sign, step->front() * sign), 0);
  }
  return extent_of(
      maximum((span + delta + replace(scalar_like(delta, -1), delta < 0.0, 1.0)) / delta, 0.0));
}

Value range(const Node& n) {
  const Value start = only_element(n[0]), delta = only_element(n[2]);
  const Dim length = range_length(only_element(n[1]) - start, delta);
  return cast(iota(n.builder(), length), start.element()) * delta + start;
}

/// How far each element of the matrices in `x` is above the diagonal.
Value diagonal_offset(Value x) { return coordinate(x, -1) - coordinate(x, -2); }

Value eye_like(const Node& n) {
  const Value ones = equal(diagonal_offset(n.ranked(0, 2)), Dim(n.integer("k", 0)));
  return cast(ones, n.type("dtype", {n[0].element()}).storage);
}

Value trilu(const Node& n) {
  const Value offset = diagonal_offset(n.at_least(0, 2));
  const Value k = n.optional(1) ? only_element(n[1]) : scalar_like(offset, 0);
  return where(n.flag("upper", true) ? offset >= k : offset <= k, n[0], 0.0);
}

Value one_hot(const Node& n) {
  const int axis = n.axis(n[0].rank() + 1, -1);
  const Dim depth = extent_of(n[1]);
  const Value index = unsqueeze(wrap_index(n[0], depth), axis);
  const Value is_hot = equal(index, along(iota(n.builder(), depth), axis, index.rank()));
  return select(is_hot, pick(n.ranked(2, 1), 0, 1), pick(n[2], 0, 0));
}

// Random numbers are a hash of the element's position and the node's seed, so that one engine and
// one input still give the same bits every time.

/// Numbers in (0, 1). Each `stream` gives others.
Value noise(const Node& n, const Shape& shape, int stream = 0) {
  const std::string key = n.has("seed") ? fmt::format("{} {}", n.real("seed"), stream)
                                        : fmt::format("{} {}", n.first_output(), stream);
  const auto word = [&](uint64_t bits) {
    return cast(dim_value(n.builder(), std::bit_cast<int64_t>(bits)), DataType::uint64);
  };
  const auto mixed = [&](Value x, double shift) {
    return apply(Function::bit_xor, x, apply(Function::shift_right, x, shift));
  };
  // SplitMix64.
  Value x = cast(iota(n.builder(), product(shape)), DataType::uint64);
  x = x * word(0x9E3779B97F4A7C15) + word(checksum(std::as_bytes(std::span(key))));
  x = mixed(x, 30) * word(0xBF58476D1CE4E5B9);
  x = mixed(x, 27) * word(0x94D049BB133111EB);
  return reshape((as_float(apply(Function::shift_right, x, 41.0)) + 0.5) * 0x1p-23, shape);
}

Value uniform(const Node& n, const Shape& shape) {
  const double low = n.real("low", 0);
  return noise(n, shape) * (n.real("high", 1) - low) + low;
}

/// By the Box-Muller transform.
Value normal(const Node& n, const Shape& shape) {
  const Value radius = apply(Function::sqrt, apply(Function::log, noise(n, shape)) * -2.0);
  const Value angle = noise(n, shape, 1) * (2 * std::numbers::pi);
  return radius * apply(Function::cos, angle) * n.real("scale", 1) + n.real("mean", 0);
}

/// The shape and default type are the input's, if there is one.
template <Value (*kDraw)(const Node&, const Shape&)>
Value random(const Node& n) {
  const Value like = n.optional(0);
  const Value drawn = kDraw(n, like ? like.shape() : extents_of(n.required_setting("shape", 0)));
  return cast(drawn, n.type("dtype", {like ? like.element() : DataType::float32}).storage);
}

Value bernoulli(const Node& n, const Shape& shape) { return noise(n, shape) < as_float(n[0]); }

/// The greatest of the logits plus Gumbel noise is a draw from their softmax.
Value multinomial(const Node& n) {
  const Value logits = unsqueeze(as_float(n.ranked(0, 2)), 1);
  const Value drawn = noise(n, with_extent(logits.shape(), 1, n.integer("sample_size", 1)));
  const Value scores = logits - apply(Function::log, -apply(Function::log, drawn));
  return cast(squeeze(arg_reduce(Combine::max, scores, 2), 2),
              n.type("dtype", {DataType::int32}).storage);
}

constexpr Operator kOperators[] = {
    {"Bernoulli", random<bernoulli>},
    {"Constant", constant_node},
    {"ConstantOfShape", constant_of_shape},
    {"EyeLike", eye_like},
    {"Multinomial", multinomial},
    {"OneHot", one_hot},
    {"RandomNormal", random<normal>},
    {"RandomNormalLike", random<normal>},
    {"RandomUniform", random<uniform>},
    {"RandomUniformLike", random<uniform>},
    {"Range", range, kWiden},
    {"Trilu", trilu},
};

}  // namespace

constexpr Family kGenerators{"Constants and generated tensors", kOperators};

}  // namespace stoker::import::onnx
