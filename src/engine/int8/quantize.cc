#include "engine/int8/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/int8/rounding.h"
#include "engine/model_state.h"

namespace stoker::engine {
namespace {

using ir::Function;
using ir::NodeId;
using ir::Value;
using passes::applies;
using passes::Site;

class Quantizer {
 public:
  Quantizer(const ir::Graph& graph, const Scales& scales)
      : graph_(graph), users_(graph), scales_(scales), candidates_(find_candidates(graph)) {
    for (const Candidate& candidate : candidates_) {
      const auto scale = scales.find(candidate.name);
      if (!candidate.obstacle.empty() || scale == scales.end() || !is_usable(scale->second))
        continue;
      for (const NodeId product : candidate.products) inputs_[product] = &candidate;
      // A transformer's residuals have outliers that its products can bear, but its sums can't.
      if (graph[candidate.products[0]].as<ir::Conv>()) residuals_[candidate.node] = &candidate;
    }
    for (NodeId id = 0; id < end_of_straight_part(graph); ++id) {
      if (is_sum(id)) pair_products(graph[id]);
    }
  }

  Value replace(const Site& site) {
    if (inputs_.contains(site.id)) return multiply(site);
    if (!is_sum(site.id)) return {};
    const std::vector<NodeId>& terms = graph_[site.id].inputs;
    return read(site, terms[0], residual(terms[0])) + read(site, terms[1], residual(terms[1]));
  }

 private:
  /// A product, and the constants by which its channels are multiplied on the way to a sum.
  struct Addend {
    NodeId product;
    std::vector<ir::Literal> factors;
  };

  bool is_sum(NodeId id) const {
    const auto is_stored = [&](NodeId term) { return passes::is_stored(graph_, term); };
    return applies(graph_[id], Function::add) && std::ranges::none_of(graph_[id].inputs, is_stored);
  }

  const Candidate* residual(NodeId term) const {
    const auto found = residuals_.find(passes::under_views(graph_, term));
    return found != residuals_.end() ? found->second : nullptr;
  }

  /// Node `id`, which is a view of the candidate, by way of its codes.
  Value read(const Site& site, NodeId id, const Candidate* candidate) const {
    if (candidate == nullptr) return site.earlier[id];
    ir::Builder& builder = site.value.builder();
    if (id != candidate->node) {
      return builder.add(graph_[id].op, {read(site, graph_[id].inputs[0], candidate)});
    }
    builder.set_origins(graph_[id].origins);
    const Value rounded = through_codes(site.earlier[id], *candidate, scales_.at(candidate->name));
    builder.set_origins(graph_[site.id].origins);
    return rounded;
  }

  std::optional<Addend> addend_at(NodeId id) const {
    Addend addend;
    for (; users_.only(id) && !inputs_.contains(id); id = graph_[id].inputs[0]) {
      const ir::Node& node = graph_[id];
      if (node.as<ir::Transpose>() || node.as<ir::Reshape>()) continue;
      if (node.inputs.size() != 2) return std::nullopt;
      const auto* constant = graph_[passes::under_views(graph_, node.inputs[1])].as<ir::Constant>();
      if (constant && applies(node, Function::mul)) {
        addend.factors.push_back(constant->value);
      } else if (!constant || !(applies(node, Function::add) || applies(node, Function::sub))) {
        return std::nullopt;
      }
    }
    addend.product = id;
    return users_.only(id) ? std::optional(addend) : std::nullopt;
  }

  void pair_products(const ir::Node& sum) {
    const std::optional<Addend> a = addend_at(sum.inputs[0]), b = addend_at(sum.inputs[1]);
    if (!a || !b || graph_[a->product].type != graph_[b->product].type ||
        inputs_.at(a->product)->is_unsigned != inputs_.at(b->product)->is_unsigned) {
      return;
    }
    pairs_[a->product] = {*a, *b};
    pairs_[b->product] = {*b, *a};
  }

  /// What a step of 1 in each channel's weights, times one code, adds to the sum.
  std::vector<double> gains(const Addend& addend) const {
    const Candidate& input = *inputs_.at(addend.product);
    std::vector<double> result(graph_[addend.product].type.shape.back().value(),
                               input.step(scales_.at(input.name)));
    for (const ir::Literal& factor : addend.factors) {
      const std::vector<double> values = factor.floats();
      for (size_t i = 0; i < result.size(); ++i) result[i] *= std::abs(values[i % values.size()]);
    }
    return result;
  }

  /// Two products whose integers are worth the same can share one accumulator, and then the first
  /// is never stored. That coarsens one's weights, so it is done only where they are nearly alike.
  void share_steps(ir::Builder& builder, const std::array<Addend, 2>& pair,
                   std::vector<double>& steps) const {
    constexpr double kMostBitsLost = 3;
    const ir::Node& other = graph_[pair[1].product];
    auto weights =
        passes::Filters::of(other.op, passes::copy_stored(builder, graph_, other.inputs[1]));
    const std::vector<double> theirs = finest_steps(weights);
    const std::vector<double> own_gains = gains(pair[0]), their_gains = gains(pair[1]);
    std::vector<double> shared = steps, bits_lost;
    for (size_t i = 0; i < steps.size(); ++i) {
      const double ratio = theirs[i] * their_gains[i] / (steps[i] * own_gains[i]);
      if (!std::isnormal(ratio)) continue;
      shared[i] *= std::max(ratio, 1.0);
      bits_lost.push_back(std::abs(std::log2(ratio)));
    }
    std::ranges::sort(bits_lost);
    if (!bits_lost.empty() && bits_lost[bits_lost.size() / 2] <= kMostBitsLost) steps = shared;
  }

  Value multiply(const Site& site) const {
    const ir::Node& node = graph_[site.id];
    if (site.value.node().op != node.op) return {};
    auto weights = passes::Filters::of(site.value);
    std::vector<double> steps = finest_steps(weights);
    if (pairs_.contains(site.id)) share_steps(site.value.builder(), pairs_.at(site.id), steps);
    round_weights(weights, steps, weights.depth / site.value.operand(0).dim(-1).value());
    return weights.multiply(site.value, read(site, node.inputs[0], inputs_.at(site.id)),
                            node.type.element);
  }

  const ir::Graph& graph_;
  passes::Users users_;
  const Scales& scales_;
  std::vector<Candidate> candidates_;
  /// By the product that reads it, and by its own node.
  std::map<NodeId, const Candidate*> inputs_, residuals_;
  /// By product: itself, and the one that it is added to.
  std::map<NodeId, std::array<Addend, 2>> pairs_;
};

}  // namespace

bool is_usable(float scale) { return scale > 1e-20 && scale < 1e20; }

Value through_codes(Value x, const Candidate& candidate, float scale) {
  const double step = candidate.step(scale);
  const Value scaled = cast(x, DataType::float32) * (1 / step);
  const Value codes = cast(map(Function::round, {scaled}), candidate.code_type());
  x.builder().set_origins({});  // Each reader does the rest itself.
  return cast(cast(codes, DataType::float32) * step, x.element());
}

Model quantize(const Model& model, const Scales& scales) {
  if (scales.empty()) return model;
  Quantizer quantizer(model.state().graph, scales);
  const auto rule = [&](const Site& site) { return quantizer.replace(site); };
  return make_model(passes::rewrite(model.state().graph, rule), model.state().stated_shapes);
}

}  // namespace stoker::engine
