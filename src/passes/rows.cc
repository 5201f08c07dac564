#include "passes/rows.h"

#include <algorithm>

#include "passes/scaling.h"

namespace stoker::passes {
namespace {

Shape without_last(Shape shape) {
  shape.pop_back();
  return shape;
}

Value unreshaped(Value x) {
  const bool keeps_rows = x.as<Reshape>() != nullptr && x.rank() > 0 && x.operand(0).rank() > 0 &&
                          x.operand(0).dim(-1) == x.dim(-1) && x.dim(-1).is_at_least(1);
  return keeps_rows ? x.operand(0) : x;
}

bool are_in_order(Value positions, const Dim& count) {
  if (product(positions.shape()) != count || !positions.builder().is_constant(positions)) {
    return false;
  }
  const std::vector<int64_t> values = positions.builder().literal(positions)->integers();
  int64_t next = 0;
  return std::ranges::all_of(values, [&](int64_t value) { return value == next++; });
}

}  // namespace

std::optional<GatheredRows> GatheredRows::of(Value x) {
  const Value gathered = unreshaped(x);
  const auto* op = gathered.as<Gather>();
  if (op == nullptr || op->axis != 0 || gathered.operand(0).rank() != 2) return std::nullopt;
  return GatheredRows{unreshaped(gathered.operand(0)),
                      reshape(gathered.operand(1), without_last(x.shape()))};
}

Value GatheredRows::value() const {
  GatheredRows direct = *this;
  const Dim& length = source.dim(-1);
  // A position that a run supplies must be checked even if no row is taken from it.
  if (const auto inner = of(source); inner && source.builder().is_constant(inner->positions)) {
    const Value list = reshape(inner->positions, {product(inner->positions.shape())});
    direct = {inner->source, gather(list, positions, 0)};
  }
  const Dim count = product(without_last(direct.source.shape()));
  if (are_in_order(direct.positions, count)) {
    Shape shape = positions.shape();
    shape.push_back(length);
    return reshape(direct.source, shape);
  }
  if (const std::optional<Literal> table = source.builder().literal(direct.positions)) {
    direct.positions = constant(source.builder(), *table);
  }
  return gather(reshape(direct.source, {count, length}), direct.positions, 0);
}

Value row_positions(Value x) {
  const Shape shape = without_last(x.shape());
  return reshape(iota(x.builder(), product(shape)), shape);
}

bool adjusts_rows(Value x) {
  if (const auto* op = x.as<Normalize>()) return op->axes == Axes{x.rank() - 1};
  const std::vector<Value> operands = operands_of(x);
  return is_elementwise(x.node()) && x.rank() > 0 &&
         std::all_of(operands.begin() + 1, operands.end(), [](Value operand) {
           return is_stored(operand) && is_per_channel(unbroadcast(operand));
         });
}

Value redo_on(Value rows, Value x) {
  if (x.as<MatMul>() != nullptr) return matmul(rows, x.operand(1));
  if (const auto* op = x.as<Normalize>()) {
    return x.builder().add(Normalize{{rows.rank() - 1}, op->epsilon, op->center}, {rows});
  }
  std::vector<Value> operands = operands_of(x);
  operands[0] = rows;
  for (Value& operand : std::span(operands).subspan(1)) {
    const Value row = unbroadcast(operand);
    operand = broadcast(reshape(row, {row.dim(-1)}), rows.shape());
  }
  return x.builder().add(x.node().op, operands);
}

}  // namespace stoker::passes
