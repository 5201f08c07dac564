#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/attributes.h"
#include "ir/shape_rules.h"

namespace stoker::ir {
namespace {

/// The type of `op` as node `id`, which may read only the nodes before it.
Type type_at(const Graph& graph, NodeId id, const Op& op, std::span<const NodeId> operands) {
  std::vector<const Type*> types;
  for (const NodeId operand : operands) {
    if (operand < 0 || operand >= id) fail("node {} reads {}, which is not before it", id, operand);
    types.push_back(&graph[operand].type);
  }
  return infer_type(op, types, graph.symbols);
}

/// Which symbols the inputs' shapes give.
std::vector<bool> verify_inputs(const Graph& graph) {
  std::vector<bool> bound(graph.symbols.size());
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const Port& port = graph.inputs[index];
    const Input* input = graph[port.node].as<Input>();
    if (input == nullptr || input->index != index) fail("'{}' is not input {}", port.name, index);
    for (const Dim& dim : input->shape) {
      if (dim.is_constant()) continue;
      const std::optional<int> symbol = dim.as_symbol();
      if (!symbol || *symbol >= bound.size()) {
        fail("input '{}' has the axis {}, which is no symbol", port.name, dim.text());
      }
      bound[*symbol] = true;
    }
  }
  return bound;
}

void verify_node(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const Type type = type_at(graph, id, node.op, node.inputs);
  if (type != node.type) fail("node {} is {}, but should be {}", id, text(node.type), text(type));
  for (const int origin : node.origins) {
    if (origin < 0 || origin >= graph.origins.size()) fail("node {} has an unknown origin", id);
  }
  if (const Input* input = node.as<Input>()) {
    if (input->index >= graph.inputs.size() || graph.inputs[input->index].node != id) {
      fail("node {} is an input that the graph doesn't list", id);
    }
  }
}

}  // namespace

NodeId Graph::add(Op op, std::vector<NodeId> operands, Origins from) {
  Type type = type_at(*this, size(), op, operands);
  nodes.push_back({std::move(op), std::move(operands), std::move(type), std::move(from)});
  return size() - 1;
}

bool has_control(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, is_control, &Node::op);
}

bool is_wide(const Graph& graph, NodeId id) {
  return std::ranges::any_of(graph[id].origins, [&](int i) { return graph.origins[i].is_wide; });
}

std::string tensor_name(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  if (const auto* input = node.as<Input>()) return graph.inputs[input->index].name;
  if (node.origins.empty()) return {};
  const Origin& last = graph.origins[node.origins.back()];
  return last.result.empty() ? last.name : last.result;
}

std::vector<std::vector<NodeId>> users_of(const Graph& graph) {
  std::vector<std::vector<NodeId>> users(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId operand : graph[id].inputs) users[operand].push_back(id);
  }
  return users;
}

void verify(const Graph& graph) {
  for (const std::vector<Port>* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) {
      if (port.node < 0 || port.node >= graph.size()) fail("'{}' names no node", port.name);
    }
  }
  std::vector<bool> bound = verify_inputs(graph);
  const auto verify_dim = [&](const Dim& dim) {
    for (const int symbol : dim.symbols()) {
      if (symbol >= bound.size() || !bound[symbol]) fail("no input gives the symbol s{}", symbol);
    }
  };
  for (const Condition& condition : graph.conditions) {
    verify_dim(condition.left);
    verify_dim(condition.right);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    verify_node(graph, id);
    Op op = graph[id].op;
    for (const size_t symbol : symbols_defined(op)) {
      if (symbol >= bound.size() || bound[symbol]) fail("node {} defines no new symbol", id);
      bound[symbol] = true;
    }
    for_each_dim(op, verify_dim);
  }
}

}  // namespace stoker::ir
