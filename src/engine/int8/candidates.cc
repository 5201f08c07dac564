#include "engine/int8/candidates.h"

#include <algorithm>
#include <map>

#include "ir/axes.h"
#include "passes/quantized.h"

namespace stoker::engine {
namespace {

using ir::NodeId;
using passes::applies;
using passes::is_elementwise;

class Survey {
 public:
  explicit Survey(const ir::Graph& graph)
      : graph_(graph), facts_(graph.size()), end_(end_of_straight_part(graph)) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      facts_[id] = {.is_unsigned = is_unsigned(graph[id]),
                    .is_pooled = is_pooled(graph[id]),
                    .is_dequantized = is_dequantized(graph[id])};
    }
    for (NodeId id = graph.size(); id-- > 0;) {
      const ir::Node& node = graph[id];
      const auto* conv = node.as<ir::Conv>();
      const bool passes_on =
          facts_[id].feeds_depthwise && (is_elementwise(node) || is_view(node.op));
      if (passes_on || (conv && conv->groups > 1 && graph[node.inputs[1]].type.shape.back() == 1)) {
        for (const NodeId input : node.inputs) facts_[input].feeds_depthwise = true;
      }
    }
  }

  /// With no product yet.
  Candidate candidate_for(NodeId product) const {
    const NodeId node = passes::under_views(graph_, graph_[product].inputs[0]);
    std::string name = name_of(node, product);
    const std::string_view obstacle = obstacle_of(product, node);
    return {name,
            node,
            {},
            obstacle.empty() && name.empty() ? "it has no name in the model" : obstacle,
            facts_[node].is_unsigned};
  }

 private:
  struct Facts {
    bool is_unsigned = false;
    /// It is computed from means or the like alone, and so is small.
    bool is_pooled = false;
    bool is_dequantized = false, feeds_depthwise = false;
  };

  bool is_unsigned(const ir::Node& node) const {
    using enum ir::Function;
    const auto holds = [&](NodeId id) { return facts_[id].is_unsigned; };
    if (const auto* constant = node.as<ir::Constant>()) {
      return constant->value.count() == 1 && constant->value.floats()[0] >= 0;
    }
    if (applies(node, relu) || applies(node, sigmoid) || applies(node, abs) ||
        node.as<ir::Softmax>()) {
      return true;
    }
    if (applies(node, max)) return std::ranges::any_of(node.inputs, holds);
    if (node.as<ir::Gather>()) return holds(node.inputs[0]);
    const bool keeps_sign = applies(node, min) || applies(node, add) || applies(node, mul) ||
                            is_view(node.op) || node.as<ir::Concat>() || node.as<ir::Pad>() ||
                            node.as<ir::Pool>() || node.as<ir::Reduce>();
    return keeps_sign && is_float(node.type.element) && std::ranges::all_of(node.inputs, holds);
  }

  bool is_pooled(const ir::Node& node) const {
    const auto pooled = [&](NodeId id) { return facts_[id].is_pooled; };
    const auto is_small = [&](NodeId id) {
      return pooled(id) || passes::is_stored(graph_, id) || is_count(id);
    };
    return shrinks_much(node) ||
           (std::ranges::any_of(node.inputs, pooled) && std::ranges::all_of(node.inputs, is_small));
  }

  /// Unlike a sum over a picture's colours.
  bool shrinks_much(const ir::Node& node) const {
    constexpr int64_t kColours = 4;
    const auto* reduce = node.as<ir::Reduce>();
    if (reduce == nullptr) return false;
    const ir::Dim count = ir::product(ir::pick(graph_[node.inputs[0]].type.shape, reduce->axes));
    return !ir::Dim(kColours).is_at_least(count);
  }

  /// What a mean over an open axis divides by.
  bool is_count(NodeId id) const {
    const ir::Node& node = graph_[passes::under_views(graph_, id)];
    return node.as<ir::Cast>() && graph_[node.inputs[0]].as<ir::DimValue>();
  }

  bool is_dequantized(const ir::Node& node) const {
    using enum ir::Function;
    const bool keeps_codes =
        node.as<ir::Cast>() || is_view(node.op) || applies(node, mul) || applies(node, sub);
    return is_8_bit(node.type.element) || (keeps_codes && facts_[node.inputs[0]].is_dequantized);
  }

  /// Whether no epilogue can compute it: a gate's product, or constants applied to a Concat.
  bool is_prologue(NodeId id) const {
    const auto is_gate = [&](NodeId factor) { return facts_[factor].is_pooled; };
    if (applies(graph_[id], ir::Function::mul) && std::ranges::any_of(graph_[id].inputs, is_gate)) {
      return true;
    }
    const auto adjusts = [&](const ir::Node& node) {
      return node.as<ir::Map>() &&
             (node.inputs.size() == 1 || passes::is_stored(graph_, node.inputs[1]));
    };
    NodeId source = id;
    for (int length = 0; length < ir::kMostViews && adjusts(graph_[source]); ++length) {
      source = graph_[source].inputs[0];
    }
    return source != id && graph_[source].as<ir::Concat>();
  }

  std::string name_of(NodeId id, NodeId reader) const {
    const ir::Node& node = graph_[id];
    if (const auto* input = node.as<ir::Input>()) return graph_.inputs[input->index].name;
    const bool is_result = !node.origins.empty() && node.origins != graph_[reader].origins;
    return is_result ? graph_.origins[node.origins.front()].result : "";
  }

  std::string_view obstacle_of(NodeId id, NodeId input) const {
    const ir::Node& node = graph_[id];
    const auto* conv = node.as<ir::Conv>();
    if (conv && conv->groups > 1) return "a depthwise or grouped convolution is faster in floats";
    if (!passes::is_weighted_product(graph_, id)) return "its product has no INT8 kernel";
    const int64_t channels = graph_[node.inputs[0]].type.shape.back().value();
    if (channels < passes::kLeastIntegerChannels) return "it has too few channels to gain";
    if (facts_[input].is_dequantized) return kAlreadyQuantized;
    if (node.type.element != DataType::float32 && node.type.element != DataType::float16) {
      return "it is neither float32 nor float16";
    }
    if (id >= end_) return "it follows a branch, a loop or a size that the data decides";
    if (facts_[input].is_pooled || passes::is_stored(graph_, input))
      return "it is too small to gain";
    if (conv && ir::is_matrix_product(*conv) && is_prologue(input)) {
      return "only a convolution in floats can compute it on the fly";
    }
    if (conv && facts_[id].feeds_depthwise && node.type.shape.back().value() > channels) {
      return "only a convolution in floats can merge with the depthwise one after it";
    }
    return {};
  }

  const ir::Graph& graph_;
  std::vector<Facts> facts_;
  NodeId end_;
};

}  // namespace

float Candidate::step(float scale) const {
  return is_unsigned ? scale * (float{INT8_MAX} / UINT8_MAX) : scale;
}

std::vector<Candidate> find_candidates(const ir::Graph& graph) {
  const Survey survey(graph);
  std::vector<Candidate> candidates;
  std::map<std::pair<NodeId, std::string_view>, size_t> places;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!passes::is_product(graph[id])) continue;
    Candidate found = survey.candidate_for(id);
    const auto [place, is_new] = places.try_emplace({found.node, found.obstacle}, places.size());
    if (is_new) candidates.push_back(std::move(found));
    candidates[place->second].products.push_back(id);
  }
  return candidates;
}

bool quantizes_itself(const ir::Graph& graph) {
  return passes::has_codes(graph) &&
         std::ranges::count(find_candidates(graph), kAlreadyQuantized, &Candidate::obstacle) > 0;
}

ir::NodeId end_of_straight_part(const ir::Graph& graph) {
  const auto first = std::ranges::find_if(graph.nodes, ir::is_control, &ir::Node::op);
  return static_cast<NodeId>(first - graph.nodes.begin());
}

}  // namespace stoker::engine
