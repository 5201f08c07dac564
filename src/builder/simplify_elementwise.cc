// Identities of scalar functions and casts. Both work on what a Broadcast repeats, not its copies.

#include <cmath>

#include "builder/draft.h"
#include "builder/formulas.h"
#include "builder/progression.h"

namespace stoker::ir {
namespace {

bool is_commutative(Function function) {
  using enum Function;
  return function == add || function == mul || function == min || function == max ||
         function == equal || function == bit_and || function == bit_or || function == bit_xor;
}

/// A comparison of indices whose ranges decide it.
Value compare_ranges(Function function, const Draft& draft) {
  if (function != Function::less && function != Function::less_equal) return {};
  const std::optional<Range> x = range_of(draft.operands[0]);
  const std::optional<Range> y = x ? range_of(draft.operands[1]) : std::nullopt;
  if (!y) return {};
  const int64_t gap = function == Function::less ? 1 : 0;
  const bool always = draft.builder.proves_at_most(x->highest + gap, y->lowest);
  if (!always && !draft.builder.proves_at_most(y->highest + (1 - gap), x->lowest)) return {};
  return broadcast(scalar(draft.builder, DataType::boolean, always ? 1 : 0), draft.type.shape);
}

/// `function(x, y)`, where every element of y is `value`.
Value with_uniform(Function function, Value x, Value y, double value) {
  const bool logical = x.element() == DataType::boolean;
  switch (function) {
    case Function::add:
    case Function::sub:
    case Function::bit_xor: return value == 0 ? x : Value();
    case Function::mul:
    case Function::div: return value == 1 ? x : Value();
    case Function::min: return value == INFINITY ? x : Value();
    case Function::max:
      if (value == -INFINITY) return x;
      return value == 0 ? map(Function::relu, {x}) : Value();
    case Function::bit_and: return value == 0 ? y : logical ? x : Value();
    case Function::bit_or: return value == 0 ? x : logical ? y : Value();
    case Function::pow:
      if (value == 1) return x;
      if (value == 2) return x * x;
      return value == 3 ? x * x * x : Value();
    default: return {};
  }
}

/// Whether `to` holds every value of `from`.
bool is_lossless(DataType from, DataType to) {
  if (from == DataType::boolean) return true;
  if (is_float(from)) return is_float(to) && size_of(to) > size_of(from);
  return to == DataType::int64 && size_of(to) > size_of(from);
}

}  // namespace

Value under_broadcasts(const Draft& draft, std::optional<int> whole_axis) {
  Shape shape(draft.type.shape.size(), 1);
  for (const Value operand : draft.operands) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (axis == whole_axis || unbroadcast(operand).dim(axis) != 1)
        shape[axis] = draft.type.shape[axis];
    }
  }
  if (shape == draft.type.shape) return {};
  std::vector<Value> operands;
  for (const Value operand : draft.operands) {
    if (whole_axis) shape[*whole_axis] = operand.dim(*whole_axis);
    operands.push_back(broadcast(unbroadcast(operand), shape));
  }
  return broadcast(draft.builder.add(draft.op, operands), draft.type.shape);
}

Value simplify(const Map& op, const Draft& draft) {
  Builder& builder = draft.builder;
  const Value x = draft.operands[0];
  if (op.function == Function::select) {
    if (x == draft.operands[1]) return x;
    if (const auto condition = builder.uniform(draft.operands[2])) {
      return draft.operands[*condition != 0 ? 0 : 1];
    }
  } else if (draft.operands.size() == 2) {
    const Value y = draft.operands[1];
    const auto is_fixed = [&](Value value) { return builder.is_constant(under_views(value)); };
    if (is_commutative(op.function) && is_fixed(x) && !is_fixed(y)) return builder.add(op, {y, x});
    if (const Value decided = compare_ranges(op.function, draft)) return decided;
    if (const auto value = builder.uniform(y)) {
      if (const Value simpler = with_uniform(op.function, x, y, *value)) return simpler;
    }
  } else if (op.function == Function::relu && x.node().op == draft.op) {
    return x;
  }
  return under_broadcasts(draft);
}

Value simplify(const Cast& op, const Draft& draft) {
  const Value x = draft.operands[0];
  if (x.element() == op.type) return x;
  if (x.as<Cast>() != nullptr && is_lossless(x.operand(0).element(), x.element())) {
    return cast(x.operand(0), op.type);
  }
  return under_broadcasts(draft);
}

Value simplify(const Reduce& /*op*/, const Draft& draft) {
  return draft.operands[0].shape() == draft.type.shape ? draft.operands[0] : Value();
}

}  // namespace stoker::ir
