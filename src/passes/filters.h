#pragma once

#include "passes/rewrite.h"

// The constant weights of a product, one result channel at a time.

namespace stoker::passes {

/// A row for each channel of the result. A convolution's row runs over its taps, then channels.
struct Filters {
  std::vector<float> values;
  int64_t depth;

  /// From the weights of a Conv or MatMul.
  static Filters of(const Op& op, Value weights);
  static Filters of(Value product) { return of(product.node().op, product.operand(1)); }
  int64_t count() const { return std::ssize(values) / depth; }
  std::span<float> row(int64_t channel) { return {&values[channel * depth], size_t(depth)}; }

  /// The product's operation on `x`, with these as its weights, of `type`.
  Value multiply(Value product, Value x, DataType type) const;
};

/// Finds for each channel the step of which all of its weights, in all of `parts`, are multiples
/// that are at most `most`, up to the rounding of `type`. It leaves those multiples in `parts`,
/// unless there is no such step.
std::optional<std::vector<double>> take_steps(std::span<Filters> parts, int most, DataType type);

/// A vector with an element for each channel.
Value channel_constant(Builder& builder, DataType type, std::span<const double> values);

}  // namespace stoker::passes
