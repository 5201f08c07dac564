#include <algorithm>

#include "passes/rewrites.h"
#include "passes/scaling.h"

namespace stoker::passes {
namespace {

/// For each node, whether all that reads it is products with stored weights.
std::vector<bool> feeds_only_products(const Graph& graph) {
  const Users users(graph);
  std::vector<bool> result;
  for (NodeId id = 0; id < graph.size(); ++id) {
    result.push_back(!users.is_output(id) && std::ranges::all_of(users.of(id), [&](NodeId user) {
      const Node& node = graph[user];
      return node.as<MatMul>() != nullptr && is_stored(graph, node.inputs[1]) &&
             graph[node.inputs[1]].type.rank() == 2;
    }));
  }
  return result;
}

/// (norm * scale + shift) w = norm (scale w) + shift w
Value fold(const Site& site) {
  const Value weights = site.value.operand(1);
  Value x = site.value.operand(0);
  const auto shift = as_shift(x);
  if (shift) x = shift->x;
  const auto scale = !shift || site.is_exclusive(x) ? as_scale(x) : std::nullopt;
  if (scale) x = scale->x;
  if (x.as<Normalize>() == nullptr || !x.builder().is_constant(weights) ||
      (shift && !is_per_channel(shift->constant)) || (scale && !is_per_channel(scale->constant))) {
    return {};
  }

  const auto row = [&](Value constant) {
    return broadcast(reshape(constant, {1, constant.dim(-1)}), {1, weights.dim(0)});
  };
  site.absorb({x});
  const Value y = matmul(x, scale ? weights * transpose(row(scale->constant), {1, 0}) : weights);
  return shift ? y + matmul(row(shift->constant), weights) : y;
}

}  // namespace

Graph fold_norm_scales(const Graph& graph) {
  const std::vector<bool> is_foldable = feeds_only_products(graph);
  return rewrite(graph, [&](const Site& site) {
    const Node& node = graph[site.id];
    const bool is_product = node.as<MatMul>() != nullptr && site.value.as<MatMul>() != nullptr;
    return is_product && is_foldable[node.inputs[0]] ? fold(site) : Value();
  });
}

}  // namespace stoker::passes
