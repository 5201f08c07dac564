#include <algorithm>

#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

constexpr NodeId kNone = -1;

/// Whether the node is the end of a kernel that could take on more elementwise work.
bool ends_kernel(const Graph& graph, const Users& users, NodeId id) {
  if (graph[id].as<Reshape>() != nullptr && users.only(id)) id = graph[id].inputs[0];
  const Node& node = graph[id];
  return users.only(id) && (is_elementwise(node) || node.as<Conv>() != nullptr ||
                            node.as<MatMul>() != nullptr || node.as<Pool>() != nullptr);
}

/// For each node, the Concat of which it is an elementwise function, with only constants beside.
std::vector<NodeId> find_roots(const Graph& graph, const Users& users) {
  std::vector<NodeId> roots(graph.size(), kNone);
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::vector<NodeId> computed = graph[id].inputs;
    std::erase_if(computed, [&](NodeId operand) { return is_stored(graph, operand); });
    if (computed.empty()) continue;
    const auto all = [&](const auto& test) { return std::ranges::all_of(computed, test); };
    if (graph[id].as<Concat>() != nullptr) {
      if (all([&](NodeId part) { return ends_kernel(graph, users, part); })) roots[id] = id;
    } else if (is_elementwise(graph[id])) {
      const NodeId root = roots[computed[0]];
      if (all([&](NodeId operand) { return roots[operand] == root; })) roots[id] = root;
    }
  }
  return roots;
}

}  // namespace

Graph distribute_over_concat(const Graph& graph) {
  const Users users(graph);
  const std::vector<NodeId> roots = find_roots(graph, users);
  // Each value that is read from outside needs a Concat, and only one Concat is a mere placement.
  std::vector<int> exits(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto is_outside = [&](NodeId user) { return roots[user] != roots[id]; };
    if (roots[id] == kNone) continue;
    if (users.is_output(id) || std::ranges::any_of(users.of(id), is_outside)) ++exits[roots[id]];
  }

  return rewrite(graph, [&](const Site& site) -> Value {
    const NodeId root = roots[site.id];
    if (root == kNone || exits[root] != 1 || !is_elementwise(site.value.node())) return {};
    const int axis = graph[root].as<Concat>()->axis;
    std::vector<Value> parts;
    Dim start = 0;
    for (const NodeId part : graph[root].inputs) {
      const Dim& extent = graph[part].type.shape[axis];
      std::vector<Value> operands = operands_of(site.value);
      for (Value& operand : operands) operand = slice(operand, axis, start, extent);
      parts.push_back(site.value.builder().add(site.value.node().op, operands));
      start = start + extent;
    }
    return concat(parts, axis);
  });
}

}  // namespace stoker::passes
