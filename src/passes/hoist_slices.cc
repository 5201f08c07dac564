// A backward pass finds the nodes of which every user needs the same part. The rewrite then keeps
// that part of each beside the whole, which ends up unused.

#include <algorithm>

#include "ir/axes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// `count` positions from `start` along one axis.
struct Part {
  int axis;
  Dim start, count;
  bool operator==(const Part&) const = default;
};
using Need = std::optional<Part>;

/// For each operand, the axis that is cut with a node's, or nothing if all of it is needed.
using Cuts = std::vector<std::optional<int>>;

Need part_taken(const Slice& op, const Shape& from) {
  Need part;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (op.steps[axis] != 1) return std::nullopt;
    if (op.starts[axis] == 0 && op.shape[axis] == from[axis]) continue;
    if (part) return std::nullopt;
    part = {axis, op.starts[axis], op.shape[axis]};
  }
  return part;
}

Cuts cuts_of_reshape(const Shape& from, const Shape& to, int axis) {
  for (const AxisGroup& group : group_axes(from, to)) {
    if (group.to == Axes{axis} && group.from.size() == 1 && from[group.from[0]] == to[axis]) {
      return {group.from[0]};
    }
  }
  return {};
}

/// Empty if the positions along `axis` aren't computed each on its own.
Cuts cuts_of(const Graph& graph, const Node& node, int axis) {
  const auto unless = [&](const Axes& mixed) {
    return std::ranges::count(mixed, axis) > 0 ? Cuts{} : Cuts{axis};
  };
  if (is_elementwise(node)) return Cuts(node.inputs.size(), axis);
  if (const auto* op = node.as<Normalize>()) return unless(op->axes);
  if (const auto* op = node.as<Softmax>()) return unless({op->axis});
  if (const auto* op = node.as<Transpose>()) return {op->order[axis]};
  if (const auto* op = node.as<Reshape>()) {
    return cuts_of_reshape(graph[node.inputs[0]].type.shape, op->shape, axis);
  }
  if (node.as<MatMul>() != nullptr && graph[node.inputs[1]].type.rank() == 2) {
    return axis < node.type.rank() - 1 ? Cuts{axis, std::nullopt} : Cuts{};
  }
  if (node.as<Attention>() != nullptr && axis == 2) {
    Cuts cuts = {axis, std::nullopt, std::nullopt, axis};
    cuts.resize(node.inputs.size());
    return cuts;
  }
  return {};
}

/// For each node, the part that is computed in its place, if any.
std::vector<Need> find_parts(const Graph& graph) {
  std::vector<Need> parts(graph.size());
  std::vector<bool> is_asked(graph.size());
  const auto ask = [&](NodeId id, const Need& need) {
    parts[id] = !is_asked[id] || parts[id] == need ? need : std::nullopt;
    is_asked[id] = true;
  };
  for (const Port& port : graph.outputs) ask(port.node, std::nullopt);
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    const Cuts cuts = parts[id] ? cuts_of(graph, node, parts[id]->axis) : Cuts();
    if (cuts.empty()) parts[id].reset();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Need need;
      if (const auto* op = node.as<Slice>())
        need = part_taken(*op, graph[node.inputs[0]].type.shape);
      if (!cuts.empty() && cuts[i]) need = {*cuts[i], parts[id]->start, parts[id]->count};
      ask(node.inputs[i], need);
    }
  }
  return parts;
}

}  // namespace

Graph hoist_slices(const Graph& graph) {
  const std::vector<Need> parts = find_parts(graph);
  std::vector<Value> computed(graph.size());
  return rewrite(graph, [&](const Site& site) -> Value {
    const Node& node = graph[site.id];
    if (node.as<Slice>() != nullptr) return computed[node.inputs[0]];
    const Need& part = parts[site.id];
    if (!part) return {};

    const Cuts cuts = cuts_of(graph, node, part->axis);
    std::vector<Value> operands;
    for (size_t i = 0; i < cuts.size(); ++i) {
      const Value whole = site.earlier[node.inputs[i]];
      const Value known = computed[node.inputs[i]];
      operands.push_back(!cuts[i] ? whole
                         : known  ? known
                                  : slice(whole, *cuts[i], part->start, part->count));
    }
    Op op = node.op;
    if (auto* reshape = std::get_if<Reshape>(&op)) reshape->shape[part->axis] = part->count;
    computed[site.id] = site.value.builder().add(std::move(op), operands);
    return {};
  });
}

}  // namespace stoker::passes
