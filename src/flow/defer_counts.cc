#include "flow/defer_counts.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "flow/padding.h"
#include "flow/script.h"
#include "ir/axes.h"

namespace stoker::flow {
namespace {

using ir::NodeId;

const ir::Node& under_views(const ir::Graph& graph, NodeId id) {
  while (ir::is_view(graph[id].op)) id = graph[id].inputs[0];
  return graph[id];
}

/// If a node measures how many of some booleans are true, how many booleans there are.
std::optional<ir::Dim> bound_of(const ir::Graph& graph, const ir::Node& node) {
  if (node.as<ir::Measure>() == nullptr) return std::nullopt;
  const ir::Node& total = under_views(graph, node.inputs[0]);
  const auto* reduce = total.as<ir::Reduce>();
  if (reduce == nullptr || reduce->combine != ir::Combine::sum) return std::nullopt;
  const ir::Node& terms = under_views(graph, total.inputs[0]);
  if (terms.as<ir::Cast>() == nullptr || graph[terms.inputs[0]].type.element != DataType::boolean) {
    return std::nullopt;
  }
  return ir::product(ir::pick(graph[total.inputs[0]].type.shape, reduce->axes));
}

/// Copies the graph up to a count, and tries to pad all that follows it.
class Deferral {
 public:
  explicit Deferral(const ir::Graph& graph)
      : graph_(graph), builder_(graph), values_(graph.size()) {
    for (const auto& [name, id] : graph.inputs) {
      builder_.input(name, graph[id].type.element, graph[id].type.shape);
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].as<ir::End>() || graph[id].as<ir::Recall>()) obstacle_ = id;
    }
  }

  std::optional<ir::Graph> run() && {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (id > obstacle_ && bound_of(graph_, graph_[id])) {
        Padding padding(builder_);
        if (builder_.attempt([&] { return pad_from(id, padding); })) return finish(padding);
      }
      builder_.set_origins(graph_[id].origins);
      values_[id] = builder_.add(graph_[id].op, operands_of(id));
    }
    return std::nullopt;
  }

 private:
  std::vector<ir::Value> operands_of(NodeId id) const {
    std::vector<ir::Value> operands;
    for (const NodeId operand : graph_[id].inputs) operands.push_back(values_[operand]);
    return operands;
  }

  bool pad_from(NodeId first, Padding& padding) {
    deferred_.clear();
    for (NodeId id = first; id < graph_.size(); ++id) {
      try {
        pad(id, padding);
      } catch (const Error& reason) {
        log(Severity::verbose, "{} is read in the midst of a run: {}.",
            graph_.symbols[graph_[first].as<ir::Measure>()->symbol], reason.what());
        obstacle_ = id;
        return false;
      }
    }
    return true;
  }

  void pad(NodeId id, Padding& padding) {
    const ir::Node& node = graph_[id];
    builder_.set_origins(node.origins);
    const auto* require = node.as<ir::Require>();
    if (const auto* measure = node.as<ir::Measure>()) {
      const std::optional<ir::Dim> bound = bound_of(graph_, node);
      if (!bound) fail("a later size has no bound");
      padding.define(measure->symbol, values_[node.inputs[0]], *bound);
      deferred_.push_back(id);
    } else if (require && (padding.is_open(require->left) || padding.is_open(require->right))) {
      padding.assume(condition_of(*require));
      deferred_.push_back(id);
    } else {
      values_[id] = padding.add(graph_, node, operands_of(id));
    }
  }

  ir::Graph finish(Padding& padding) {
    const auto is_padded = [&](NodeId id) { return padding.is_open(graph_[id].type.shape); };
    for (const auto& [name, id] : graph_.outputs) {
      builder_.set_origins(graph_[id].origins);
      const ir::Shape& shape = graph_[id].type.shape;
      builder_.output(name, is_padded(id) ? padding.reshape(values_[id], shape, {product(shape)})
                                          : values_[id]);
    }
    // The counts pass as outputs, so that they can be found in the finished graph.
    for (const NodeId id : deferred_) {
      for (const ir::Value count : operands_of(id)) builder_.output("", count);
    }
    ir::Graph result = builder_.finish();

    // The builder would simplify these away, or into work that waits for the counts.
    size_t port = graph_.outputs.size();
    for (const NodeId id : deferred_) {
      std::vector<NodeId> operands = graph_[id].inputs;
      for (NodeId& count : operands) count = result.outputs[port++].node;
      result.add(graph_[id].op, operands, graph_[id].origins);
    }
    result.outputs.resize(graph_.outputs.size());
    for (size_t i = 0; i < result.outputs.size(); ++i) {
      if (!is_padded(graph_.outputs[i].node)) continue;
      const ir::Shape& shape = graph_[graph_.outputs[i].node].type.shape;
      NodeId& node = result.outputs[i].node;
      node = result.add(ir::Slice{{0}, {product(shape)}, {1}}, {node});
      node = result.add(ir::Reshape{shape}, {node});
    }
    std::ranges::copy(padding.conditions(), std::back_inserter(result.conditions));
    return result;
  }

  const ir::Graph& graph_;
  ir::Builder builder_;
  std::vector<ir::Value> values_;
  /// The last node that is known to need its sizes on the host.
  NodeId obstacle_ = -1;
  /// The Measures and Requires that go to the end.
  std::vector<NodeId> deferred_;
};

}  // namespace

std::optional<ir::Graph> defer_counts(const ir::Graph& graph) { return Deferral(graph).run(); }

}  // namespace stoker::flow
