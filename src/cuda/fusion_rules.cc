#include "cuda/fusion_rules.h"

#include <algorithm>

#include "base/switches.h"
#include "cuda/families/group_norm.h"

namespace stoker::cuda {
namespace {

bool is_fixed(const ir::Graph& graph, ir::NodeId id) {
  while (ir::is_view(graph[id].op)) id = graph[id].inputs[0];
  return graph[id].as<ir::Constant>() != nullptr;
}

/// Whether it takes whole slabs of a constant, which a copy would only make larger.
bool is_looked_up(const ir::Graph& graph, ir::NodeId id) {
  if (graph[id].as<ir::Broadcast>() != nullptr) id = graph[id].inputs[0];
  const auto* op = graph[id].as<ir::Gather>();
  return op != nullptr && op->axis == 0 && is_fixed(graph, graph[id].inputs[0]) &&
         graph[graph[id].inputs[1]].type.rank() == 1;
}

/// Whether a product's input is elementwise work that no epilogue can have done: an activation
/// scaled by a smaller one, or constants applied to a Concat, whose parts other steps need as they
/// are.
bool wants_prologue(const ir::Graph& graph, const ir::Node& input) {
  constexpr int kLongest = 4;
  if (input.as<ir::Map>() == nullptr || !input.type.shape.back().is_multiple_of(8)) return false;
  const auto is_variable = [&](ir::NodeId id) { return !is_fixed(graph, id); };
  const auto is_gate = [&](ir::NodeId id) {
    return graph[id].as<ir::Broadcast>() != nullptr && is_variable(id);
  };
  if (std::ranges::any_of(input.inputs, is_gate)) return true;
  const ir::Node* node = &input;
  for (int length = 0; length < kLongest && node->as<ir::Map>() != nullptr; ++length) {
    if (std::ranges::count_if(node->inputs, is_variable) != 1) return false;
    node = &graph[*std::ranges::find_if(node->inputs, is_variable)];
  }
  if (node->as<ir::Slice>() != nullptr) node = &graph[node->inputs[0]];
  return node->as<ir::Concat>() != nullptr;
}

bool computes_operand(const Settings& settings, const ir::Graph& graph, ir::NodeId anchor,
                      int operand) {
  const ir::Node& node = graph[anchor];
  // A mask is the same for every head, and usually for every layer.
  if (node.as<ir::Attention>() != nullptr)
    return operand == 3 && is_looked_up(graph, node.inputs[3]);
  if (node.as<ir::Recurrence>() != nullptr) return operand != 1;
  const auto* conv = node.as<ir::Conv>();
  if ((conv == nullptr && node.as<ir::MatMul>() == nullptr) || operand == 1) return true;
  const ir::Node& input = graph[node.inputs[0]];
  // The Hopper kernel has no prologue for 32-bit operands, and a copy is quicker than doing without
  // it.
  const bool has_prologue = !(settings.target.has_wgmma && settings.precision == Precision::tf32) &&
                            wants_prologue(graph, input);
  if (conv == nullptr) return !is_fixed(graph, node.inputs[1]) || has_prologue;

  // Images are read where they are: their pixels are too short for the copy engine anyway.
  const ir::Dim& channels = input.type.shape.back();
  if (conv->groups == 1 && channels.is_constant() && channels.value() < 8) return true;
  const auto is_one = [](int64_t value) { return value == 1; };
  return std::ranges::all_of(conv->window.size, is_one) &&
         std::ranges::all_of(conv->window.stride, is_one) && has_prologue;
}

bool accepts(const Settings& settings, const ir::Op& op, std::span<const ir::Type> operands) {
  if (std::holds_alternative<ir::Softmax>(op) || std::holds_alternative<ir::Normalize>(op))
    return has_norm_kernel(op, operands[0]);
  return !std::holds_alternative<ir::Attention>(op) || can_fuse_attention(settings, operands);
}

}  // namespace

program::FusionRules fusion_rules(const Settings& settings) {
  return {.accepts =
              [&](const ir::Op& op, std::span<const ir::Type> operands) {
                return accepts(settings, op, operands);
              },
          .computes_operand =
              [&](const ir::Graph& graph, ir::NodeId anchor, int operand) {
                return computes_operand(settings, graph, anchor, operand);
              },
          .row_alignment = 16,
          .activation_type = settings.activation_type(),
          .concurrent = !debug_switch("serial")};
}

}  // namespace stoker::cuda
