#include "passes/scaling.h"

#include <cmath>

namespace stoker::passes {
namespace {

constexpr double kLargest = 4096;
constexpr double kSmallestScale = 1.0 / 1024;

/// `y` as `direct(x, constant)`, where the constant's largest magnitude is at least `least`.
std::optional<Adjustment> as_adjustment(Value y, Function direct, Function opposite, double least) {
  // Constants of 16 bits would be rounded again each time that they are combined.
  if (!is_float(y.element()) || is_half(y.element())) return std::nullopt;
  if (!applies(y, direct) && !applies(y, opposite)) return std::nullopt;
  Value constant = unbroadcast(y.operand(1));
  if (!y.builder().is_constant(constant)) return std::nullopt;
  if (applies(y, opposite)) {
    constant = direct == Function::mul ? scalar_like(y, 1) / constant : -constant;
  }
  const std::vector<double> values = y.builder().literal(constant)->floats();
  double largest = 0;
  for (const double value : values) {
    if (!(std::abs(value) <= kLargest)) return std::nullopt;
    largest = std::max(largest, std::abs(value));
  }
  return largest >= least ? std::optional(Adjustment{y.operand(0), constant}) : std::nullopt;
}

}  // namespace

std::optional<Adjustment> as_scale(Value y) {
  return as_adjustment(y, Function::mul, Function::div, kSmallestScale);
}

std::optional<Adjustment> as_shift(Value y) {
  return as_adjustment(y, Function::add, Function::sub, 0);
}

bool is_per_channel(Value constant) {
  return constant.rank() > 0 && product(constant.shape()) == constant.dim(-1);
}

}  // namespace stoker::passes
