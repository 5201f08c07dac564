// With codes x and w, and zero points a and b, a sum of (x - a)(w - b) is
// sum(x w) - b sum(x) - a sum(w - b), over the taps that are not in the padding.

#include <algorithm>
#include <utility>

#include "ir/attributes.h"
#include "passes/filters.h"
#include "passes/quantized.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

constexpr int kLargestCode = 255;

/// The sums of 8-bit codes times whole weights, if each channel's span no more than 8 bits.
Value sums_of(Value product, Value codes, Filters weights) {
  std::vector<double> zeros;
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    const auto [low, high] = std::ranges::minmax(weights.row(channel));
    if (high - low > kLargestCode || std::max(high, -low) > kLargestCode) return {};
    const float zero = std::clamp(0.0F, INT8_MIN - low, INT8_MAX - high);
    for (float& weight : weights.row(channel)) weight += zero;
    zeros.push_back(zero);
  }
  if (std::ranges::count(zeros, 0) == std::ssize(zeros)) {
    return weights.multiply(product, codes, DataType::int8);
  }
  // This comes first, so that the larger product is the one with the epilogue.
  const Filters ones{std::vector<float>(weights.depth, 1), weights.depth};
  const Value totals = ones.multiply(product, codes, DataType::int8);
  return weights.multiply(product, codes, DataType::int8) -
         totals * channel_constant(codes.builder(), DataType::int32, zeros);
}

bool is_padded(Value product) {
  const auto* conv = product.as<Conv>();
  const auto is_zero = [](const Dim& amount) { return amount == 0; };
  return conv != nullptr && !(std::ranges::all_of(conv->window.before, is_zero) &&
                              std::ranges::all_of(conv->window.after, is_zero));
}

/// What the product gives, as int32, for an input of ones. Only padding makes that vary by place.
Value response_to_ones(Value product, const Filters& weights) {
  Builder& builder = product.builder();
  Shape input = product.operand(0).shape();
  const int64_t run = is_padded(product) ? input.back().value() : weights.depth;
  std::vector<double> sums(weights.values.size() / run);
  for (size_t i = 0; i < weights.values.size(); ++i) sums[i / run] += weights.values[i];
  const Value summed = channel_constant(builder, DataType::int32, sums);
  if (!is_padded(product)) return summed;

  Shape taps = product.operand(1).shape();
  input.front() = input.back() = taps.back() = 1;
  const Value ones = broadcast(scalar(builder, DataType::int32, 1), input);
  return builder.add(product.node().op, {ones, reshape(summed, taps)});
}

/// Whether a correction for each place of one image's result is a constant of moderate size.
bool has_small_image(Value product) {
  constexpr int64_t kLargest = 1 << 20;
  const Dim count = ir::product(std::span(product.shape()).subspan(1));
  return is_static(product.node().op) &&
         is_static(std::span(product.operand(0).shape()).subspan(1)) && count.value() <= kLargest;
}

/// The same convolution with no padding, of codes that are padded with the one for 0.
Value padded_in_memory(Value product, Dequantized& x) {
  Builder& builder = product.builder();
  Conv conv = *product.as<Conv>();
  const auto take = [](Shape& amounts) {
    Shape all = std::exchange(amounts, Shape(amounts.size(), 0));
    all.insert(all.begin(), 0);
    all.emplace_back(0);
    return all;
  };
  const Pad pad{take(conv.window.before), take(conv.window.after)};
  x.codes = builder.add(pad, {x.codes, scalar_like(x.codes, *x.zero())});
  return builder.add(conv, {cast(x.codes, product.element()), product.operand(1)});
}

/// A product of floats that are dequantised codes.
Value multiply_dequantized(Value product) {
  if (product.operand(0).dim(-1).value() < kLeastIntegerChannels) return {};
  std::optional<Dequantized> x = Dequantized::of(product.operand(0));
  const std::optional<double> zero = x ? x->zero() : std::nullopt;
  if (!zero) return {};
  // Importing has multiplied the weights' codes by their scales.
  Filters weights = Filters::of(product);
  auto steps = take_steps({&weights, 1}, kLargestCode, product.element());
  if (!steps) return {};
  if (*zero != 0 && is_padded(product) && !has_small_image(product)) {
    product = padded_in_memory(product, *x);
  }
  const Value sums = sums_of(product, x->codes, weights);
  if (!sums) return {};

  for (double& step : *steps) step *= x->scale;
  const Value scales = channel_constant(product.builder(), DataType::float32, *steps);
  Value y = cast(sums, DataType::float32) * scales;
  if (*zero != 0)
    y = y + cast(response_to_ones(product, weights), DataType::float32) * -*zero * scales;
  return cast(y, product.element());
}

/// A product of int32 that are codes less a zero point, which a run may compute.
Value multiply_centered(Value product) {
  Builder& builder = product.builder();
  Value x = product.operand(0);
  std::vector<Op> views;
  for (; is_view(x.node().op) && views.size() < kMostViews; x = x.operand(0)) {
    views.push_back(x.node().op);
  }
  Value zero = scalar(builder, DataType::int32, 0);
  if (applies(x, Function::sub) && ir::product(unbroadcast(x.operand(1)).shape()) == 1) {
    zero = reshape(unbroadcast(x.operand(1)), {});
    x = x.operand(0);
  }
  if (x.as<Cast>() == nullptr || !is_8_bit(x.operand(0).element())) return {};
  Value codes = x.operand(0);
  for (; !views.empty(); views.pop_back()) codes = builder.add(views.back(), {codes});

  const Filters weights = Filters::of(product);
  const Value sums = sums_of(product, codes, weights);
  if (!sums || uniform(zero) == 0) return sums;
  return sums - response_to_ones(product, weights) * zero;
}

Value multiply(const Site& site) {
  const Value product = site.value;
  if (!is_weighted_product(site.source, site.id) || product.node().op != site.source[site.id].op) {
    return {};
  }
  switch (product.operand(0).element()) {
    case DataType::float32:
    case DataType::float16: return multiply_dequantized(product);
    case DataType::int32: return multiply_centered(product);
    default: return {};
  }
}

}  // namespace

Graph multiply_integers(const Graph& graph) {
  return has_codes(graph) ? rewrite(graph, multiply) : graph;
}

}  // namespace stoker::passes
