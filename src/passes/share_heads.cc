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

Value share(const Site& site) {
  if (site.value.as<Attention>() == nullptr) return {};
  std::vector<Value> operands = operands_of(site.value);
  const Value keys = operands[1] = distinct_heads(operands[1]);
  const Value values = operands[2] = distinct_heads(operands[2]);
  if (!keys || !values || keys.dim(1) != values.dim(1)) return {};
  return site.value.builder().add(site.value.node().op, operands);
}

}  // namespace

Graph share_heads(const Graph& graph) { return rewrite(graph, share); }

}  // namespace stoker::passes
