// JAX and TensorFlow often write an embedding as one_hot(ids) times a table.

#include <algorithm>
#include <cmath>

#include "builder/progression.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Whether `x` is 0, 1, 2, ... along its last axis, and the same along the others.
bool counts_last_axis(Value x) {
  const Value row = unbroadcast(x);
  const std::optional<Progression> found = progression_of(row);
  return found && found->start == 0 && found->step == 1 && row.dim(-1) == x.dim(-1) &&
         product(row.shape()) == row.dim(-1);
}

/// A product spreads an infinity in any row to every result, and a lookup doesn't.
bool is_finite_table(Value table) {
  const std::optional<Literal> values = table.builder().literal(table);
  return values && std::ranges::all_of(values->floats(), [](double x) { return std::isfinite(x); });
}

Value recognize(const Site& site) {
  if (site.value.as<MatMul>() == nullptr || site.value.operand(0).as<Cast>() == nullptr) return {};
  const Value hot = site.value.operand(0).operand(0);
  const Value table = site.value.operand(1);
  if (!applies(hot, Function::equal) || table.rank() != 2) return {};
  const int side = counts_last_axis(hot.operand(1)) ? 0 : 1;
  const Value column = unbroadcast(hot.operand(side));
  if (!counts_last_axis(hot.operand(1 - side)) || column.dim(-1) != 1 || !is_finite_table(table)) {
    return {};
  }

  // An id outside the table is hot nowhere, so it reads an added row of zeros.
  site.absorb({column});
  Builder& builder = table.builder();
  const Value ids = squeeze(column, -1);
  const Value outside = cast(dim_value(builder, table.dim(0)), ids.element());
  const Value is_negative = map(Function::less, {ids, scalar_like(ids, 0)});
  const Value row = select(is_negative, outside, map(Function::min, {ids, outside}));
  const Value zeros = broadcast(scalar_like(table, 0), {1, table.dim(1)});
  return broadcast(gather(concat(std::vector{table, zeros}, 0), row, 0), site.value.shape());
}

}  // namespace

Graph recognize_lookups(const Graph& graph) { return rewrite(graph, recognize); }

}  // namespace stoker::passes
