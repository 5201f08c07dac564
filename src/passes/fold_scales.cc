#include "passes/rewrites.h"
#include "passes/scaling.h"

namespace stoker::passes {
namespace {

bool has_constant_weights(Value x) {
  return (x.as<Conv>() != nullptr || x.as<MatMul>() != nullptr) &&
         x.builder().is_constant(x.operand(1));
}

/// Whether `inner`, followed by work with `constant`, should become one step.
bool can_combine(const Adjustment& inner, Value constant) {
  const Shape shape = common_shape(inner.constant.shape(), constant.shape());
  if (shape != inner.constant.shape() && shape != constant.shape()) return false;
  // Scalars alone may be computing an index, where one rounding more or less changes the result.
  return product(shape) != 1 || has_constant_weights(inner.x);
}

/// `x * scale`, if that needs no new step.
Value scaled(const Site& site, Value x, Value scale) {
  if (!site.is_exclusive(x)) return {};
  if (has_constant_weights(x) && is_per_channel(scale)) {
    const Value weights = x.operand(1);
    Shape shape(weights.rank(), 1);
    (x.as<Conv>() != nullptr ? shape.front() : shape.back()) = scale.dim(-1);
    site.absorb({x.operand(0)});
    return x.builder().add(x.node().op, {x.operand(0), weights * reshape(scale, shape)});
  }
  if (const auto inner = as_scale(x); inner && can_combine(*inner, scale)) {
    site.absorb({inner->x});
    return inner->x * (inner->constant * scale);
  }
  if (const auto inner = as_shift(x); inner && can_combine(*inner, scale) && !as_shift(inner->x)) {
    if (const Value y = scaled(site, inner->x, scale)) return y + inner->constant * scale;
  }
  return {};
}

Value fold(const Site& site) {
  if (const auto outer = as_scale(site.value)) return scaled(site, outer->x, outer->constant);
  const auto outer = as_shift(site.value);
  if (!outer) return {};
  const auto inner = site.is_exclusive(outer->x) ? as_shift(outer->x) : std::nullopt;
  if (!inner || !can_combine(*inner, outer->constant)) return {};
  site.absorb({inner->x});
  return inner->x + (inner->constant + outer->constant);
}

}  // namespace

Graph fold_scales(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace stoker::passes
