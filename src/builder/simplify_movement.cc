// Concats, Pads and Gathers that need not move anything.

#include <algorithm>

#include "builder/draft.h"
#include "builder/formulas.h"
#include "builder/progression.h"

namespace stoker::ir {
namespace {

/// One slice for two that are neighbours along `axis`.
Value join_slices(Value first, Value second, int axis) {
  const auto* a = first.as<Slice>();
  const auto* b = second.as<Slice>();
  if (a == nullptr || b == nullptr || first.operand(0) != second.operand(0)) return {};
  Slice joined = *a;
  joined.starts[axis] = a->starts[axis] + a->shape[axis] * a->steps[axis];
  if (joined.starts != b->starts || a->steps != b->steps) return {};
  joined.starts = a->starts;
  joined.shape[axis] = a->shape[axis] + b->shape[axis];
  return first.builder().add(std::move(joined), {first.operand(0)});
}

/// The shape of a Gather whose indices have `indices`.
Shape gathered_shape(Shape data, int axis, const Shape& indices) {
  data.insert(data.erase(data.begin() + axis), indices.begin(), indices.end());
  return data;
}

Value gather_as_slice(Value data, int axis, const Shape& indices, Progression found) {
  Builder& builder = data.builder();
  const Dim count = found.step == 0 ? 1 : product(indices);
  const auto [lowest, highest] = found.range(count);
  const Dim& extent = data.dim(axis);
  // With no indices at all, none is out of range.
  const bool may_be_empty = !builder.proves_at_most(1, product(indices));
  if (may_be_empty && !(builder.proves_at_most(0, found.start) &&
                        builder.proves_at_most(found.start + (found.step == 0 ? 1 : 0), extent) &&
                        found.step >= 0)) {
    return {};
  }
  const std::string_view reason = "an index must be in range";
  if (builder.proves_at_most(0, lowest)) {
    builder.require(Condition::Kind::at_most, highest + 1, extent, reason);
  } else if (builder.proves_at_most(highest, -1)) {
    builder.require(Condition::Kind::at_most, lowest * -1, extent, reason);
    found.start = found.start + extent;
  } else {
    return {};
  }
  const Value rows = slice(data, axis, found.start, count, found.step == 0 ? 1 : found.step);
  const Shape read = found.step == 0 ? Shape(indices.size(), 1) : indices;
  return broadcast(reshape(rows, gathered_shape(data.shape(), axis, read)),
                   gathered_shape(data.shape(), axis, indices));
}

}  // namespace

Value simplify(const Concat& op, const Draft& draft) {
  if (const Value repeated = under_broadcasts(draft, op.axis)) return repeated;
  std::vector<Value> parts;
  for (const Value part : draft.operands) {
    if (const Value joined = parts.empty() ? Value() : join_slices(parts.back(), part, op.axis)) {
      parts.back() = joined;
    } else if (part.dim(op.axis) != 0) {
      parts.push_back(part);
    }
  }
  if (parts.size() <= 1) return parts.empty() ? draft.operands[0] : parts[0];
  return std::ranges::equal(parts, draft.operands) ? Value() : draft.builder.add(op, parts);
}

Value simplify(const Pad& /*op*/, const Draft& draft) {
  return draft.operands[0].shape() == draft.type.shape ? draft.operands[0] : Value();
}

Value simplify(const Gather& op, const Draft& draft) {
  const Value data = draft.operands[0];
  const Value indices = draft.operands[1];
  if (indices.as<Broadcast>() != nullptr) {
    return broadcast(gather(data, indices.operand(0), op.axis), draft.type.shape);
  }
  if (data.as<Broadcast>() != nullptr) {
    Shape shape = data.operand(0).shape();
    shape[op.axis] = data.dim(op.axis);
    if (shape != data.shape()) {
      return broadcast(gather(broadcast(data.operand(0), shape), indices, op.axis),
                       draft.type.shape);
    }
  }
  const std::optional<Progression> found = progression_of(indices);
  return found ? gather_as_slice(data, op.axis, indices.shape(), *found) : Value();
}

}  // namespace stoker::ir
