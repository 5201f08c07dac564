#include "program/rounding.h"

#include "passes/rewrite.h"
#include "program/grouping.h"
#include "program/placement.h"

namespace stoker::program {

bool multiplies(const ir::Op& op, int operand) {
  return std::holds_alternative<ir::MatMul>(op) || std::holds_alternative<ir::Conv>(op) ||
         (std::holds_alternative<ir::Attention>(op) && operand < 3);
}

std::vector<Rounded> rounded_values(const ir::Graph& graph) {
  const FusionRules rules{
      .computes_operand = [](const ir::Graph& whole, ir::NodeId anchor,
                             int operand) { return !multiplies(whole[anchor].op, operand); },
      .activation_type = DataType::float16};
  const Placement placement =
      place(graph, rules, group_epilogues(graph), std::vector<Needs>(graph.size()));

  std::vector<Rounded> values(graph.size());
  std::vector<bool> is_moved(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    values[id].node = id;
    for (int operand = 0; operand < node.inputs.size(); ++operand) {
      const ir::NodeId source = passes::under_views(graph, node.inputs[operand]);
      if (multiplies(node.op, operand)) values[source].products.push_back(id);
      // An index that can't reach through one of these has its operand stored after all.
      if (node.as<ir::Reshape>() != nullptr || node.as<ir::Gather>() != nullptr)
        is_moved[source] = true;
    }
  }
  std::erase_if(values, [&](const Rounded& value) {
    const ir::Node& node = graph[value.node];
    const Placed& placed = placement.nodes[value.node];
    const bool is_stored = placed.is_narrow && (placed.home || is_moved[value.node]);
    return node.type.element != DataType::float32 || (!is_stored && value.products.empty());
  });
  return values;
}

}  // namespace stoker::program
