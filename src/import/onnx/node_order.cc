#include "import/onnx/node_order.h"

#include <unordered_map>
#include <unordered_set>

#include "base/error.h"

namespace stoker::import::onnx {
namespace {

Names names_read(const NodeProto& node);

/// The names that a subgraph takes from around it.
void add_captured(const GraphProto& graph, Names& names) {
  std::unordered_set<std::string_view> own;
  for (const PortProto& input : graph.inputs) own.insert(input.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string_view name : names_read(node)) {
      if (!own.contains(name)) names.push_back(name);
    }
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const PortProto& output : graph.outputs) {
    if (!own.contains(output.name)) names.push_back(output.name);
  }
}

Names names_read(const NodeProto& node) {
  Names names = node.inputs;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) add_captured(*attribute.graph, names);
  }
  return names;
}

std::unordered_map<std::string_view, size_t> writers_of(const std::vector<NodeProto>& nodes) {
  std::unordered_map<std::string_view, size_t> writers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string_view name : nodes[i].outputs) {
      if (!name.empty() && !writers.emplace(name, i).second) {
        fail("{} writes '{}', which is already written", describe(nodes[i]), name);
      }
    }
  }
  return writers;
}

}  // namespace

void sort_nodes(std::vector<NodeProto>& nodes) {
  enum class State : uint8_t { waiting, open, placed };
  struct Visit {
    size_t node;
    Names unseen;
  };
  const auto writers = writers_of(nodes);
  std::vector<State> states(nodes.size(), State::waiting);
  std::vector<Visit> path;
  const auto enter = [&](size_t node) {
    if (states[node] == State::open) fail("{} depends on its own output", describe(nodes[node]));
    if (states[node] == State::placed) return;
    states[node] = State::open;
    path.push_back({node, names_read(nodes[node])});
  };

  std::vector<NodeProto> sorted;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      if (visit.unseen.empty()) {
        states[visit.node] = State::placed;
        sorted.push_back(std::move(nodes[visit.node]));
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(visit.unseen.back());
      visit.unseen.pop_back();
      if (writer != writers.end()) enter(writer->second);
    }
  }
  nodes = std::move(sorted);
}

}  // namespace stoker::import::onnx
