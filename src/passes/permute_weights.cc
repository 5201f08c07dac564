#include <algorithm>

#include "ir/axes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

Value permute(const Site& site) {
  if (site.value.as<MatMul>() == nullptr) return {};
  Builder& builder = site.value.builder();
  const Value flat = site.value.operand(0);
  const Value weights = site.value.operand(1);
  if (flat.as<Reshape>() == nullptr || weights.rank() != 2 || !builder.is_constant(weights))
    return {};
  const Value transposed = flat.operand(0);
  const auto* op = transposed.as<Transpose>();
  if (op == nullptr) return {};

  // The flattened axes must be the last ones both before and after the Transpose.
  const AxisGroup joined = group_axes(transposed.shape(), flat.shape()).back();
  if (joined.to != Axes{flat.rank() - 1} || joined.from.empty()) return {};
  const int first = joined.from[0];
  Axes inner(op->order.begin() + first, op->order.end());
  if (std::ranges::min(inner) != first) return {};
  Shape rows(transposed.shape().begin() + first, transposed.shape().end());
  if (product(rows) != weights.dim(0)) return {};

  for (int& axis : inner) axis -= first;
  inner.push_back(static_cast<int>(inner.size()));
  rows.push_back(weights.dim(1));
  const Value permuted = transpose(reshape(weights, rows), inverse(inner));
  Axes outer = op->order;
  std::sort(outer.begin() + first, outer.end());
  return matmul(reshape(transpose(transposed.operand(0), outer), flat.shape()),
                reshape(constant(builder, *builder.literal(permuted)), weights.shape()));
}

}  // namespace

Graph permute_weights(const Graph& graph) { return rewrite(graph, permute); }

}  // namespace stoker::passes
