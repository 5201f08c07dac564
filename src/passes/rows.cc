#include "passes/rows.h"

#include <algorithm>

#include "passes/scaling.h"

namespace stoker::passes {
namespace {

Value unreshaped(Value x) {
  const bool keeps_rows = x.as<Reshape>() != nullptr && x.rank() > 0 && x.operand(0).rank() > 0 &&
                          x.operand(0).dim(-1) == x.dim(-1) && x.dim(-1).is_at_least(1);
  return keeps_rows ? x.operand(0) : x;
}

bool are_in_order(const Literal& positions, int64_t count) {
  int64_t next = 0;
  return positions.count() == count &&
         std::ranges::all_of(positions.integers(), [&](int64_t value) { return value == next++; });
}

}  // namespace

std::optional<GatheredRows> GatheredRows::of(Value x) {
  const Value gathered = unreshaped(x);
  const auto* op = gathered.as<Gather>();
  if (op == nullptr || op->axis != 1) return std::nullopt;
  const Value data = gathered.operand(0);
  const Value positions = gathered.operand(1);
  if (data.rank() != 3 || !data.dim(1).is_constant() || !data.dim(2).is_constant() ||
      data.dim(2) == 0 || data.dim(0) == 0 || positions.rank() != 1 ||
      !x.builder().is_constant(positions)) {
    return std::nullopt;
  }
  return GatheredRows{unreshaped(data), data.dim(0), positions};
}

int64_t GatheredRows::count() const {
  return floor_div(product(source.shape()), batch * source.dim(-1)).value();
}

Value GatheredRows::value() const {
  Builder& builder = source.builder();
  GatheredRows direct = *this;
  if (const auto inner = of(source); inner && inner->batch == batch) {
    direct = {inner->source, batch, gather(inner->positions, positions, 0)};
  }
  const Literal table = *builder.literal(direct.positions);
  const Value rows = reshape(direct.source, {batch, direct.count(), source.dim(-1)});
  return positions.rank() == 1 && are_in_order(table, direct.count())
             ? rows
             : gather(rows, constant(builder, table), 1);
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
