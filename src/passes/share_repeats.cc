#include <algorithm>

#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// The heads of [B, H, N, D] without their repeats, if each is repeated in a run of equal length.
Value distinct_heads(Value x) {
  const Value repeated = x.as<Reshape>() != nullptr ? x.operand(0) : x;
  if (repeated.as<Broadcast>() == nullptr || !x.dim(1).is_constant()) return {};
  const Value small = repeated.operand(0);
  Dim outer = 1;
  for (int axis = 0; axis < small.rank(); outer = outer * small.dim(axis++)) {
    const Dim& run = repeated.dim(axis);
    if (run == small.dim(axis)) continue;
    if (!run.is_constant() || run == 0 || !x.dim(1).is_multiple_of(run.value())) return {};
    const Shape shape = {x.dim(0), floor_div(x.dim(1), run), x.dim(2), x.dim(3)};
    const bool fits = outer == shape[0] * shape[1] && product(shape) == product(small.shape());
    return fits && shape[1] != 0 ? reshape(small, shape) : Value();
  }
  return {};
}

/// A constant that is tiled along the batch, as a Gather from one tile.
Value untiled(Value bias) {
  if (bias.as<Reshape>() == nullptr || !is_stored(bias)) return bias;
  const Value tiled = bias.operand(0);
  const Value small = unbroadcast(tiled);
  if (small == tiled || tiled.rank() != bias.rank() + 1 || small.dim(0) != 1 ||
      !tiled.dim(1).is_at_least(2) ||
      !std::equal(bias.shape().begin() + 1, bias.shape().end(), tiled.shape().begin() + 2)) {
    return bias;
  }
  Builder& builder = bias.builder();
  const Value positions =
      map(Function::rem, {iota(builder, bias.dim(0)), dim_value(builder, tiled.dim(1))});
  const Value tile = broadcast(squeeze(small, 0), {tiled.shape().begin() + 1, tiled.shape().end()});
  return gather(tile, positions, 0);
}

Value share(const Site& site) {
  if (site.value.as<Attention>() == nullptr) return {};
  std::vector<Value> operands = operands_of(site.value);
  const Value keys = distinct_heads(operands[1]);
  const Value values = distinct_heads(operands[2]);
  if (keys && values && keys.dim(1) == values.dim(1)) {
    operands[1] = keys;
    operands[2] = values;
  }
  if (operands.size() > 3) operands[3] = untiled(operands[3]);
  const Dim& heads = operands[0].dim(1);
  const Dim& groups = operands[1].dim(1);
  if (operands[0].dim(2) == 1 && groups != heads) {
    const Dim sharing = floor_div(heads, groups);
    for (size_t i = 0; i < operands.size(); i += 3)  // The queries and the bias.
      operands[i] = reshape(operands[i], {operands[i].dim(0), groups, sharing, operands[i].dim(3)});
  }
  return reshape(site.value.builder().add(site.value.node().op, operands), site.value.shape());
}

}  // namespace

Graph share_repeats(const Graph& graph) { return rewrite(graph, share); }

}  // namespace stoker::passes
