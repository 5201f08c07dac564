// Model::with_interface: other names, types and fixed axes around the same network.

#include "base/error.h"
#include "builder/formulas.h"
#include "engine/model_state.h"
#include "engine/profiles.h"
#include "passes/passes.h"

namespace stoker {
namespace {

ir::Graph pin_axes(const ir::Graph& graph, std::span<const TensorInfo> inputs) {
  engine::Pins pins(graph.symbols.size(), kOpen);
  for (int i = 0; i < inputs.size(); ++i) engine::assign_symbols(graph, i, inputs[i].shape, pins);
  return passes::specialize(graph, engine::substitution(pins));
}

}  // namespace

Model Model::with_interface(const std::vector<TensorInfo>& inputs,
                            const std::vector<TensorInfo>& outputs) const {
  if (inputs.size() != state_->inputs.size() || outputs.size() != state_->outputs.size()) {
    fail("The model has {} inputs and {} outputs, not {} and {}.", state_->inputs.size(),
         state_->outputs.size(), inputs.size(), outputs.size());
  }
  const ir::Graph graph = pin_axes(state_->graph, inputs);
  ir::Builder builder(graph);
  std::vector<ir::Value> values(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::NodeId id = graph.inputs[i].node;
    const ir::Type& type = graph[id].type;
    values[id] = cast(builder.input(inputs[i].name, inputs[i].type, type.shape), type.element);
  }
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (values[id]) continue;
    std::vector<ir::Value> operands;
    for (const ir::NodeId operand : graph[id].inputs) operands.push_back(values[operand]);
    builder.set_origins(graph[id].origins);
    values[id] = builder.add(graph[id].op, operands);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name.empty()) continue;
    builder.output(outputs[i].name, cast(values[graph.outputs[i].node], outputs[i].type));
  }
  return engine::make_model(builder.finish());
}

}  // namespace stoker
