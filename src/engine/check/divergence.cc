#include "engine/check/divergence.h"

#include <fmt/core.h>

#include <cmath>

#include "builder/rebuild.h"
#include "engine/int8/candidates.h"
#include "reference/evaluate.h"

namespace stoker::engine {
namespace {

using ir::NodeId;

/// The graph that computes only these nodes.
ir::Graph part_for(ir::Graph graph, std::span<const NodeId> nodes) {
  graph.outputs.clear();
  for (const NodeId node : nodes)
    graph.outputs.push_back({std::to_string(graph.outputs.size()), node});
  return ir::rebuild(graph, [](NodeId, ir::Value copy) { return copy; });
}

/// A node and all that it is computed from.
std::vector<bool> ancestry(const ir::Graph& graph, NodeId node) {
  std::vector<bool> found(graph.size());
  found[node] = true;
  for (NodeId id = node; id >= 0; --id) {
    if (!found[id]) continue;
    for (const NodeId input : graph[id].inputs) found[input] = true;
  }
  return found;
}

/// Whether the least change in a float operand can change the result by much.
bool jumps(const ir::Graph& graph, const ir::Node& node) {
  using enum ir::Function;
  if (node.inputs.empty() || !is_float(graph[node.inputs.front()].type.element)) return false;
  const auto* map = node.as<ir::Map>();
  return !is_float(node.type.element) ||
         (map != nullptr && (map->function == floor || map->function == ceil ||
                             map->function == round || map->function == rem));
}

std::pair<double, double> range_of(const ir::Literal& x) {
  std::pair<double, double> range{INFINITY, -INFINITY};
  for (const double value : x.floats()) {
    if (std::isnan(value)) return {value, value};
    range = {std::min(range.first, value), std::max(range.second, value)};
  }
  return range;
}

struct Finding {
  NodeId node;
  ir::Literal actual, expected;
};

/// A node's operands, and the engine's value for it from the same run.
struct Operands {
  Literals actual, expected;
  ir::Literal result;
};

class Search {
 public:
  Search(const Comparison& comparison, const Literals& inputs, double tolerance)
      : comparison_(comparison), graph_(comparison.graph), inputs_(inputs), tolerance_(tolerance) {}

  /// From a node that is off, one that is although its operands aren't.
  std::pair<Finding, Operands> trace(Finding finding) const {
    while (true) {
      finding = bisect(std::move(finding));
      Operands operands = operands_of(finding.node);
      // A node that agreed, such as a comparison, may have hidden an error in those before it.
      const std::vector<NodeId>& inputs = graph_[finding.node].inputs;
      size_t i = 0;
      while (i < inputs.size() && !is_off(operands.actual[i], operands.expected[i])) ++i;
      if (i == inputs.size()) return {std::move(finding), std::move(operands)};
      finding = {inputs[i], operands.actual[i], operands.expected[i]};
    }
  }

  /// Whether the node's definition, on the engine's own operands, comes as near to the engine's
  /// value as rounding those operands allows.
  bool is_rounding(const Finding& finding, const Operands& operands) const {
    constexpr double kMargin = 10;
    const ir::Node& node = graph_[finding.node];
    if (node.inputs.empty()) return false;
    if (jumps(graph_, node)) return true;

    const ir::Sizes sizes = sizes_of(graph_, inputs_);
    const ir::Literal defined = reference::evaluate(node.op, operands.actual, node.type, sizes);
    double sensitivity = 0;
    uint32_t seed = 0;
    for (int trial = 0; trial < 3; ++trial) {
      Literals rounded;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        rounded.push_back(round(operands.actual[i], operands.expected[i], ++seed));
      }
      const ir::Literal moved = reference::evaluate(node.op, rounded, node.type, sizes);
      sensitivity = std::max(sensitivity, relative_error(moved, defined));
    }
    // Another compilation may break a near tie the other way, so past one only its own value
    // counts.
    const ir::Literal& actual = follows_a_jump(finding.node) ? operands.result : finding.actual;
    return relative_error(actual, defined) <= tolerance_ + kMargin * sensitivity;
  }

  bool follows_a_jump(NodeId node) const {
    const std::vector<bool> ancestors = ancestry(graph_, node);
    for (NodeId id = 0; id < node; ++id) {
      if (ancestors[id] && jumps(graph_, graph_[id])) return true;
    }
    return false;
  }

  bool is_off(const ir::Literal& actual, const ir::Literal& expected) const {
    return relative_error(actual, expected) > tolerance_;
  }

 private:
  /// Narrows the suspects to the ancestors of a node that is off, or drops those of one that isn't.
  Finding bisect(Finding finding) const {
    std::vector<NodeId> suspects;
    const std::vector<bool> varying = depending_on_inputs();
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (varying[id] && !graph_[id].inputs.empty()) suspects.push_back(id);
    }
    const auto keep_if_ancestor = [&](NodeId node, bool kept) {
      const std::vector<bool> ancestors = ancestry(graph_, node);
      std::erase_if(suspects, [&](NodeId id) { return id == node || ancestors[id] != kept; });
    };
    keep_if_ancestor(finding.node, true);
    while (!suspects.empty()) {
      const NodeId middle = suspects[suspects.size() / 2];
      const ir::Graph part = part_for(graph_, {&middle, 1});
      Finding probe{middle, comparison_.engine(part, inputs_)[0],
                    comparison_.oracle(part, inputs_)[0]};
      const bool off = is_off(probe.actual, probe.expected);
      keep_if_ancestor(middle, off);
      if (off) finding = std::move(probe);
    }
    return finding;
  }

  Operands operands_of(NodeId node) const {
    std::vector<NodeId> nodes = graph_[node].inputs;
    nodes.push_back(node);
    const ir::Graph part = part_for(graph_, nodes);
    Operands operands{comparison_.engine(part, inputs_), comparison_.oracle(part, inputs_)};
    operands.result = operands.actual.back();
    operands.actual.pop_back();
    return operands;
  }

  std::vector<bool> depending_on_inputs() const {
    std::vector<bool> varying(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      varying[id] =
          graph_[id].as<ir::Input>() != nullptr ||
          std::ranges::any_of(graph_[id].inputs, [&](NodeId input) { return varying[input]; });
    }
    return varying;
  }

  /// An operand as the engine might have had it: off by as much again, and within FP16's range.
  ir::Literal round(const ir::Literal& operand, const ir::Literal& exact, uint32_t seed) const {
    if (!is_float(operand.type)) return operand;
    const double least = likely_error(graph_, comparison_.precision) / 16;
    const double error = std::clamp(relative_error(operand, exact), least, 0.25);
    ir::Literal moved = disturbed(operand, error, seed);
    if (!stores_float16(comparison_.precision)) return moved;
    const auto narrow = ir::Literal::from_floats(DataType::float16, moved.shape, moved.floats());
    return ir::Literal::from_floats(moved.type, moved.shape, narrow.floats());
  }

  const Comparison& comparison_;
  const ir::Graph& graph_;
  const Literals& inputs_;
  double tolerance_;
};

Divergence describe(const Comparison& comparison, const Finding& finding) {
  const ir::Node& node = comparison.graph[finding.node];
  Divergence divergence{.node = std::string(name_of(node.op)),
                        .error = relative_error(finding.actual, finding.expected),
                        .range = range_of(finding.actual),
                        .expected_range = range_of(finding.expected)};
  if (node.origins.empty()) return divergence;
  const int origin = node.origins.front();
  const ir::Origin& source = comparison.graph.origins[origin];
  divergence.node = fmt::format("{} '{}'", source.op_type, source.name);
  int index = 0;
  for (const program::Step& step : comparison.executable.program().steps) {
    if (divergence.step.empty() && std::ranges::binary_search(step.origins, origin)) {
      divergence.step = fmt::format("step {}, {}, on {}", index, summary(step),
                                    comparison.executable.describe(index));
    }
    ++index;
  }
  return divergence;
}

}  // namespace

double likely_error(const ir::Graph& graph, Precision precision) {
  const auto has = [&](DataType type) {
    return std::ranges::any_of(graph.nodes,
                               [&](const ir::Node& node) { return node.type.element == type; });
  };
  // One code that rounds the other way changes many after it.
  if (quantizes_itself(graph)) return 1e-1;
  if (precision == Precision::bf16 || has(DataType::bfloat16)) return 1e-1;
  return precision != Precision::fp32 || has(DataType::float16) ? 2e-2 : 5e-4;
}

std::optional<Divergence> find_divergence(const Comparison& comparison, const Literals& inputs,
                                          const Literals& outputs, double tolerance) {
  const Literals expected = comparison.oracle(comparison.graph, inputs);
  const Search search(comparison, inputs, tolerance);
  std::optional<Divergence> first;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!search.is_off(outputs[i], expected[i])) continue;
    const NodeId node = comparison.graph.outputs[i].node;
    const bool is_chosen =
        jumps(comparison.graph, comparison.graph[node]) || search.follows_a_jump(node);
    if (is_chosen && !comparison.traces_choices) continue;
    const auto [finding, operands] = search.trace({node, outputs[i], expected[i]});
    Divergence divergence = describe(comparison, finding);
    divergence.is_rounding = search.is_rounding(finding, operands);
    if (!divergence.is_rounding) return divergence;
    if (!first) first = std::move(divergence);
  }
  return first;
}

}  // namespace stoker::engine

std::string stoker::to_string(const Divergence& divergence) {
  const auto& [node, step, error, range, expected_range, is_rounding] = divergence;
  return fmt::format("{}{}: error {:.2e}, values from {:.4g} to {:.4g} for {:.4g} to {:.4g}", node,
                     step.empty() ? "" : " (" + step + ")", error, range.first, range.second,
                     expected_range.first, expected_range.second);
}
