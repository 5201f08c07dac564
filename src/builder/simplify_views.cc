// Views compose with their own kind, and a Broadcast moves outside the others.

#include <algorithm>

#include "builder/draft.h"
#include "builder/formulas.h"
#include "ir/axes.h"

namespace stoker::ir {
namespace {

/// The shape that a Reshape gives to what its operand repeats, unless it joins a repeated axis with
/// another.
std::optional<Shape> reshape_under_broadcast(const Shape& small, const Shape& from, Shape to) {
  for (const AxisGroup& group : group_axes(from, to)) {
    const auto repeated = std::ranges::count(pick(small, group.from), 1);
    if (repeated == 0) continue;
    if (repeated != std::ssize(group.from)) return std::nullopt;
    for (const int axis : group.to) to[axis] = 1;
  }
  return to;
}

Value slice_of_broadcast(Slice op, Value small) {
  const Shape shape = op.shape;
  for (int axis = 0; axis < small.rank(); ++axis) {
    if (small.dim(axis) != 1) continue;
    op.starts[axis] = 0;
    op.shape[axis] = op.steps[axis] = 1;
  }
  return broadcast(small.builder().add(std::move(op), {small}), shape);
}

/// Takes the slice from the one part that holds it, or from a run of whole parts.
Value slice_of_concat(Slice op, Value whole, int axis) {
  if (op.steps[axis] != 1) return {};
  const Dim start = op.starts[axis];
  const Dim end = start + op.shape[axis];
  const auto count = static_cast<int>(whole.node().inputs.size());
  std::vector<Value> run;
  Dim offset = 0;
  for (int i = 0; i < count; ++i) {
    const Value part = whole.operand(i);
    const Dim next = offset + part.dim(axis);
    if (start.is_at_least(offset) && next.is_at_least(end)) {
      op.starts[axis] = start - offset;
      return whole.builder().add(std::move(op), {part});
    }
    if (!run.empty() || offset == start) run.push_back(part);
    if (!run.empty() && next == end && std::ssize(run) < count) {
      op.starts[axis] = 0;
      return whole.builder().add(std::move(op), {concat(run, axis)});
    }
    offset = next;
  }
  return {};
}

}  // namespace

Value simplify(const Reshape& op, const Draft& draft) {
  const Value x = draft.operands[0];
  if (x.shape() == op.shape) return x;
  if (x.as<Reshape>() != nullptr) return reshape(x.operand(0), op.shape);
  if (x.as<Broadcast>() != nullptr && product(x.shape()) == product(op.shape)) {
    const Value small = x.operand(0);
    if (const auto shape = reshape_under_broadcast(small.shape(), x.shape(), op.shape)) {
      return broadcast(reshape(small, *shape), op.shape);
    }
  }
  return {};
}

Value simplify(const Transpose& op, const Draft& draft) {
  const Value x = draft.operands[0];
  if (std::ranges::is_sorted(pick(op.order, long_axes(draft.type.shape)))) {
    return reshape(x, draft.type.shape);
  }
  if (const auto* inner = x.as<Transpose>()) {
    return transpose(x.operand(0), pick(inner->order, op.order));
  }
  if (x.as<Broadcast>() != nullptr) {
    return broadcast(transpose(x.operand(0), op.order), draft.type.shape);
  }
  return {};
}

Value simplify(const Broadcast& op, const Draft& draft) {
  const Value x = draft.operands[0];
  if (x.shape() == op.shape) return x;
  return x.as<Broadcast>() != nullptr ? broadcast(x.operand(0), op.shape) : Value();
}

Value simplify(const Slice& op, const Draft& draft) {
  const Value x = draft.operands[0];
  Slice plain = op;
  bool is_whole = op.shape == x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (op.shape[axis] == 1) plain.steps[axis] = 1;
    is_whole = is_whole && op.starts[axis] == 0 && op.steps[axis] == 1;
  }
  if (is_whole) return x;
  if (plain.steps != op.steps) return draft.builder.add(std::move(plain), {x});

  if (const auto* inner = x.as<Slice>()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      plain.starts[axis] = inner->starts[axis] + op.starts[axis] * inner->steps[axis];
      plain.steps[axis] = (Dim(op.steps[axis]) * inner->steps[axis]).value();
    }
    return draft.builder.add(std::move(plain), {x.operand(0)});
  }
  if (x.as<Broadcast>() != nullptr) return slice_of_broadcast(op, x.operand(0));
  if (const auto* joined = x.as<Concat>()) return slice_of_concat(op, x, joined->axis);
  return {};
}

}  // namespace stoker::ir
