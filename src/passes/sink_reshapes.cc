#include <algorithm>

#include "ir/axes.h"
#include "passes/reshapes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// What a Reshape reads, if that is computed in its own right.
Value computed_source(Value x) {
  if (!x || x.as<Reshape>() == nullptr) return {};
  const Value source = x.operand(0);
  const bool is_computed = !is_view(source.node().op) && !source.node().inputs.empty();
  return is_computed && product(source.shape()) == product(x.shape()) ? source : Value();
}

/// Whether `x` joins axes of another view, whose strides may not allow that without a copy.
bool may_copy(Value x) { return joins_axes(x) && is_view(x.operand(0).node().op); }

/// What a Reshape reads, if it takes a copy to join that. The copy may as well do more work.
Value copied_source(Value x) {
  if (!x || !may_copy(x)) return {};
  const auto* op = x.operand(0).as<Slice>();
  const bool is_reversed = op != nullptr && std::ranges::count(op->steps, -1) > 0;
  return is_reversed || is_shuffle(x) ? x.operand(0) : Value();
}

Value sink_elementwise(Value x) {
  const Value leader = latest_operand(x);
  Value source = computed_source(leader);
  if (!source) source = copied_source(leader);
  if (!source) return {};
  std::vector<Value> operands;
  for (const Value operand : operands_of(x)) {
    operands.push_back(reshape(operand, source.shape()));
    if (may_copy(operands.back()) && !may_copy(operand)) return {};
  }
  return x.builder().add(x.node().op, operands);
}

/// The axes of `source` that hold the same elements as `axes` of `x`, its Reshape, or none.
Axes axes_before(Value source, Value x, const Axes& axes) {
  Axes found;
  for (const AxisGroup& group : group_axes(source.shape(), x.shape())) {
    if (std::ranges::find_first_of(group.to, axes) == group.to.end()) continue;
    if (!std::ranges::includes(axes, group.to)) return {};
    found.insert(found.end(), group.from.begin(), group.from.end());
  }
  return found;
}

/// A part of a shuffle, taken before its axes are joined, so that only that part is copied.
Value slice_before(Value x, const Slice& op) {
  const Value shuffled = x.operand(0);
  if (!is_shuffle(shuffled)) return {};
  const Value source = shuffled.operand(0);
  for (const AxisGroup& group : group_axes(source.shape(), shuffled.shape())) {
    if (group.to.size() != 1 || group.from.size() < 2) continue;
    const int axis = group.to[0];
    const Dim inner = product(pick(source.shape(), Axes(group.from.begin() + 1, group.from.end())));
    if (!inner.is_constant() || inner == 0) continue;
    const std::optional<Dim> start = op.starts[axis].divided_by(inner);
    const std::optional<Dim> count = op.shape[axis].divided_by(inner);
    if (start && count && x == slice(shuffled, axis, op.starts[axis], op.shape[axis]))
      return slice(source, group.from[0], *start, *count);
  }
  return {};
}

/// `x` computed before its operand's Reshape, and so in another shape.
Value compute_before(Value x) {
  if (is_elementwise(x.node())) return sink_elementwise(x);
  if (const auto* op = x.as<Slice>()) return slice_before(x, *op);
  const Value source = x.node().inputs.empty() ? Value() : computed_source(x.operand(0));
  if (!source) return {};
  if (const auto* op = x.as<Normalize>()) {
    const Axes axes = axes_before(source, x.operand(0), op->axes);
    if (!axes.empty()) return x.builder().add(Normalize{axes, op->epsilon, op->center}, {source});
  } else if (const auto* op = x.as<Softmax>()) {
    const Axes axes = axes_before(source, x.operand(0), {op->axis});
    if (axes.size() == 1) return x.builder().add(Softmax{axes[0]}, {source});
  } else if (x.as<MatMul>() != nullptr && x.operand(1).rank() == 2) {
    // A batch of single rows is better left as one matrix.
    const bool fits = source.rank() >= 2 && source.dim(-1) == x.operand(0).dim(-1) &&
                      source.dim(-1).is_at_least(1) && source.dim(-2) != 1;
    if (fits) return matmul(source, x.operand(1));
  }
  return {};
}

}  // namespace

Graph sink_reshapes(const Graph& graph) {
  return rewrite(graph, [](const Site& site) {
    const Value early = compute_before(site.value);
    return early ? reshape(early, site.value.shape()) : Value();
  });
}

}  // namespace stoker::passes
