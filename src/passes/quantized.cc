#include "passes/quantized.h"

#include <algorithm>
#include <cmath>

namespace stoker::passes {
namespace {

using Found = std::optional<Dequantized>;

/// `budget` counts the nodes that may still be looked at.
Found dequantized(Value x, int& budget);

Found through_arithmetic(Value x, int& budget) {
  const std::optional<double> constant = x.node().inputs.size() == 2 ? uniform(x.operand(1)) : 0;
  if (!constant || !std::isnormal(*constant)) return std::nullopt;
  double factor = 1, addend = 0;
  switch (x.as<Map>()->function) {
    case Function::mul: factor = *constant; break;
    case Function::div: factor = 1 / *constant; break;
    case Function::add: addend = *constant; break;
    case Function::sub: addend = -*constant; break;
    default: return std::nullopt;
  }
  const Found inner = dequantized(x.operand(0), budget);
  if (!inner) return std::nullopt;
  return Dequantized{inner->codes, inner->scale * factor, inner->shift * factor + addend};
}

Found through_movement(Value x, int& budget) {
  std::vector<Value> operands = operands_of(x);
  Found first;
  for (Value& operand : std::span(operands).first(x.as<Concat>() ? operands.size() : 1)) {
    const Found part = dequantized(operand, budget);
    if (!first) first = part;
    if (!part || part->scale != first->scale || part->shift != first->shift ||
        part->codes.element() != first->codes.element()) {
      return std::nullopt;
    }
    operand = part->codes;
  }
  return Dequantized{x.builder().add(x.node().op, operands), first->scale, first->shift};
}

Found dequantized(Value x, int& budget) {
  if (--budget < 0 || !is_float(x.element())) return std::nullopt;
  if (x.as<Cast>() != nullptr) {
    if (is_8_bit(x.operand(0).element())) return Dequantized{x.operand(0)};
    return dequantized(x.operand(0), budget);
  }
  if (x.as<Map>() != nullptr) return through_arithmetic(x, budget);
  const bool moves = is_view(x.node().op) || x.as<Concat>() != nullptr || x.as<Gather>() != nullptr;
  return moves ? through_movement(x, budget) : std::nullopt;
}

}  // namespace

bool has_codes(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& it) { return is_8_bit(it.type.element); });
}

bool is_product(const Node& node) {
  return node.as<Conv>() != nullptr || node.as<MatMul>() != nullptr;
}

bool is_weighted_product(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto* conv = node.as<Conv>();
  if (!is_product(node)) return false;
  const Shape& weights = graph[node.inputs[1]].type.shape;
  if (!is_stored(graph, node.inputs[1]) || !is_static(weights) || product(weights) == 0 ||
      product(weights).value() / node.type.shape.back().value() > kMostIntegerDepth) {
    return false;
  }
  if (conv == nullptr) return weights.size() == 2;
  return conv->groups == 1 && std::ranges::count(conv->spread, 1) == std::ssize(conv->spread);
}

std::vector<bool> descendants(const Graph& graph, const std::function<bool(const Node&)>& test) {
  std::vector<bool> found(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    found[id] = test(graph[id]) ||
                std::ranges::any_of(graph[id].inputs, [&](NodeId input) { return found[input]; });
  }
  return found;
}

std::optional<Dequantized> Dequantized::of(Value x) {
  int budget = 128;
  return dequantized(x, budget);
}

std::optional<double> Dequantized::zero() const {
  const double code = std::round(-shift / scale);
  const bool fits = code >= lowest_code(codes.element()) && code <= highest_code(codes.element()) &&
                    std::abs(code + shift / scale) < 1e-4;
  return fits ? std::optional(code) : std::nullopt;
}

}  // namespace stoker::passes
