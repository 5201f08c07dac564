// Concats, Pads and Gathers that need not move anything.

#include <algorithm>

#include "builder/draft.h"
#include "builder/formulas.h"
#include "ir/axes.h"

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

/// Element i, in row-major order, is `start + i * step`.
struct Progression {
  Dim start;
  int64_t step;
};
using Found = std::optional<Progression>;

Found progression_of(Value x, int depth = 0);

Found progression_of(const Literal& literal) {
  const std::vector<int64_t> values = literal.integers();
  const auto is_huge = [](int64_t value) { return value < INT32_MIN || value > INT32_MAX; };
  if (values.size() < 2 || std::ranges::any_of(values, is_huge)) return std::nullopt;
  const int64_t step = values[1] - values[0];
  const auto breaks = [&](int64_t a, int64_t b) { return b - a != step; };
  if (std::ranges::adjacent_find(values, breaks) != values.end()) return std::nullopt;
  return Progression{values[0], step};
}

Found progression_of_slice(const Slice& op, Value source, int depth) {
  const Axes axes = long_axes(source.shape());
  const Found whole = axes.size() == 1 ? progression_of(source, depth) : std::nullopt;
  if (!whole) return std::nullopt;
  return Progression{whole->start + op.starts[axes[0]] * whole->step,
                     (Dim(whole->step) * op.steps[axes[0]]).value()};
}

Found progression_of_map(Function function, Value x, int depth) {
  if (function != Function::add && function != Function::mul) return std::nullopt;
  const Found a = progression_of(x.operand(0), depth);
  const Found b = a ? progression_of(x.operand(1), depth) : std::nullopt;
  if (!b) return std::nullopt;
  if (function == Function::add) {
    return Progression{a->start + b->start, (Dim(a->step) + b->step).value()};
  }
  if (b->step != 0 || !b->start.is_constant()) return std::nullopt;
  return Progression{a->start * b->start, (b->start * a->step).value()};
}

Found progression_of(Value x, int depth) {
  constexpr int kMaxDepth = 6;
  const bool is_index = x.element() == DataType::int64 || x.element() == DataType::int32;
  if (!is_index || ++depth > kMaxDepth) return std::nullopt;
  if (const Value small = unbroadcast(x); product(small.shape()) == 1) {
    const auto values = x.builder().dims(small);
    return values ? Found({values->front(), 0}) : std::nullopt;
  }
  if (x.as<Iota>() != nullptr) return Progression{0, 1};
  if (const auto* op = x.as<Constant>()) return progression_of(op->value);
  if (const auto* op = x.as<Slice>()) return progression_of_slice(*op, x.operand(0), depth);
  if (const auto* op = x.as<Map>()) return progression_of_map(op->function, x, depth);
  const bool keeps_order = x.as<Reshape>() != nullptr || x.as<Cast>() != nullptr;
  return keeps_order ? progression_of(x.operand(0), depth) : std::nullopt;
}

/// The shape of a Gather whose indices have `indices`.
Shape gathered_shape(Shape data, int axis, const Shape& indices) {
  data.insert(data.erase(data.begin() + axis), indices.begin(), indices.end());
  return data;
}

Value gather_as_slice(Value data, int axis, const Shape& indices, Progression found) {
  Builder& builder = data.builder();
  const Dim count = found.step == 0 ? 1 : product(indices);
  if (found.step == 0 && !product(indices).is_at_least(1)) return {};
  const Dim last = found.start + (count - 1) * found.step;
  const Dim lowest = found.step < 0 ? last : found.start;
  const Dim highest = found.step < 0 ? found.start : last;
  const Dim& extent = data.dim(axis);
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
  // A chain of Concats that each add one part would otherwise take quadratic time.
  constexpr size_t kMostFlattened = 64;
  std::vector<Value> parts;
  const auto append = [&](Value part) {
    const Value joined = parts.empty() ? Value() : join_slices(parts.back(), part, op.axis);
    if (joined) parts.pop_back();
    if (part.dim(op.axis) != 0 || joined) parts.push_back(joined ? joined : part);
  };
  for (const Value part : draft.operands) {
    const std::vector<NodeId>& inner = part.node().inputs;
    if (part.node().op == draft.op && inner.size() + draft.operands.size() <= kMostFlattened) {
      for (const NodeId id : inner) append({draft.builder, id});
    } else {
      append(part);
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
  const Found found = progression_of(indices);
  return found ? gather_as_slice(data, op.axis, indices.shape(), *found) : Value();
}

}  // namespace stoker::ir
