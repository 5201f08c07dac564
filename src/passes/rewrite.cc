#include "passes/rewrite.h"

#include <algorithm>
#include <set>

#include "builder/rebuild.h"

namespace stoker::passes {

Users::Users(const Graph& graph) : users_(users_of(graph)), outputs_(graph.size()) {
  for (const Port& port : graph.outputs) ++outputs_[port.node];
}

std::optional<NodeId> Users::only(NodeId id) const {
  return count(id) == 1 && !is_output(id) ? std::optional(users_[id][0]) : std::nullopt;
}

void Site::absorb(const std::vector<Value>& inputs) const {
  // Without a limit, folding a long chain link by link would take quadratic time.
  constexpr size_t kLimit = 64;
  std::vector<Value> between = {value};
  std::set<int> origins;
  for (size_t i = 0; i < between.size() && i < kLimit; ++i) {
    for (const int origin : between[i].node().origins) origins.insert(origin);
    for (const Value operand : operands_of(between[i])) {
      if (std::ranges::count(inputs, operand) + std::ranges::count(between, operand) == 0) {
        between.push_back(operand);
      }
    }
  }
  Origins list(origins.begin(), origins.end());
  list.resize(std::min(list.size(), kLimit));
  value.builder().set_origins(std::move(list));
}

Graph rewrite(const Graph& graph, const Rule& rule) {
  const Users users(graph);
  std::vector<int> use_counts;
  std::vector<Value> results;
  return rebuild(graph, [&](NodeId id, Value copy) {
    const bool skip = copy.builder().is_constant(copy);
    const Value replacement = skip ? Value() : rule({graph, users, id, copy, use_counts, results});
    const Value result = replacement ? replacement : copy;
    use_counts.resize(std::max<size_t>(use_counts.size(), result.id() + 1));
    use_counts[result.id()] += users.count(id);
    for (const NodeId operand : graph[id].inputs) {
      if (results[operand] == result) --use_counts[result.id()];  // The node was an identity.
    }
    results.push_back(result);
    return result;
  });
}

bool applies(const Node& node, Function function) {
  const auto* op = node.as<Map>();
  return op != nullptr && op->function == function;
}

bool is_elementwise(const Node& node) {
  return node.as<Map>() != nullptr || node.as<Cast>() != nullptr;
}

std::vector<Value> operands_of(Value x) {
  std::vector<Value> operands;
  for (const NodeId id : x.node().inputs) operands.emplace_back(x.builder(), id);
  return operands;
}

NodeId under_views(const Graph& graph, NodeId id) {
  for (int depth = 0; depth < kMostViews && is_view(graph[id].op); ++depth)
    id = graph[id].inputs[0];
  return id;
}

bool is_stored(const Graph& graph, NodeId id) {
  return graph[under_views(graph, id)].as<Constant>() != nullptr;
}

bool is_stored(Value x) { return ir::under_views(x).as<Constant>() != nullptr; }

Value copy_stored(Builder& builder, const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (node.inputs.empty()) return builder.add(node.op);
  return builder.add(node.op, {copy_stored(builder, graph, node.inputs[0])});
}

Value latest_operand(Value x) {
  Value latest;
  for (const Value operand : operands_of(x)) {
    if (is_stored(operand) || operand.as<Broadcast>() != nullptr) continue;
    if (!latest || ir::under_views(operand).id() > ir::under_views(latest).id()) latest = operand;
  }
  return latest;
}

}  // namespace stoker::passes
