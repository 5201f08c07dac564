#include "passes/filters.h"

#include <algorithm>
#include <cmath>

namespace stoker::passes {
namespace {

/// Smaller weights have lost their digits to underflow, and count as zeros.
constexpr double kNegligible = 1e-30;

/// Adding this and taking it away rounds to an integer, without the call that `rint` may be.
constexpr double kRounder = 0x1.8p52;
double nearest(double x) { return (x + kRounder) - kRounder; }

std::optional<double> step_of(std::span<Filters> parts, int64_t channel, int most, double error) {
  float peak = 0;
  for (Filters& part : parts) {
    for (const float value : part.row(channel)) {
      if (!std::isfinite(value)) return std::nullopt;
      peak = std::max(peak, std::abs(value));
    }
  }
  if (peak < kNegligible) return 1;
  // A wrong guess is nearly always refuted by the first weight.
  for (int largest = 1; largest <= most; ++largest) {
    const double inverse = largest / double{peak};
    const auto is_multiple = [&](float value) {
      return std::abs(value * inverse - nearest(value * inverse)) <= error * largest;
    };
    const auto fits = [&](Filters& it) {
      return std::ranges::all_of(it.row(channel), is_multiple);
    };
    if (std::ranges::all_of(parts, fits)) return 1 / inverse;
  }
  return std::nullopt;
}

Value by_channel(const Op& op, Value weights) {
  return std::holds_alternative<Conv>(op) ? weights : transpose(weights, {1, 0});
}

}  // namespace

Filters Filters::of(const Op& op, Value weights) {
  const Literal rows = *weights.builder().literal(by_channel(op, weights));
  Filters filters{std::vector<float>(rows.count()), rows.count() / rows.shape[0]};
  convert(rows.bytes.data.get(), rows.type, filters.values.data(), DataType::float32, rows.count());
  return filters;
}

Value Filters::multiply(Value product, Value x, DataType type) const {
  const size_t size = values.size() * size_of(type);
  const std::shared_ptr<std::byte> bytes = allocate_bytes(size);
  convert(values.data(), DataType::float32, bytes.get(), type, values.size());
  const Op& op = product.node().op;
  std::vector<int64_t> shape = evaluate(by_channel(op, product.operand(1)).shape());
  shape[0] = count();
  const Value weights = constant(x.builder(), {type, std::move(shape), {bytes, size}});
  return x.builder().add(op, {x, by_channel(op, weights)});
}

std::optional<std::vector<double>> take_steps(std::span<Filters> parts, int most, DataType type) {
  // A weight and the peak are both rounded, and again for each scale that was folded in.
  const double error = is_half(type) ? 1e-3 : 2e-6;
  std::vector<double> steps;
  for (int64_t channel = 0; channel < parts[0].count(); ++channel) {
    const std::optional<double> step = step_of(parts, channel, most, error);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  for (Filters& part : parts) {
    for (int64_t channel = 0; channel < part.count(); ++channel) {
      const double inverse = 1 / steps[channel];
      for (float& value : part.row(channel)) value = static_cast<float>(nearest(value * inverse));
    }
  }
  return steps;
}

Value channel_constant(Builder& builder, DataType type, std::span<const double> values) {
  return constant(builder, Literal::from_floats(type, {std::ssize(values)}, values));
}

}  // namespace stoker::passes
