// Other names, types, fixed axes and outputs around the same network.

#include <utility>

#include "base/error.h"
#include "builder/formulas.h"
#include "builder/rebuild.h"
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

std::vector<ir::Value> engine::replay(const ir::Graph& graph, std::span<const ir::Value> inputs,
                                      ir::Builder& builder) {
  std::vector<ir::Value> values(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i].node] = inputs[i];
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    if (values[id]) continue;
    std::vector<ir::Value> operands;
    for (const ir::NodeId operand : graph[id].inputs) operands.push_back(values[operand]);
    builder.set_origins(graph[id].origins);
    values[id] = builder.add(graph[id].op, operands);
  }
  std::vector<ir::Value> outputs;
  for (const ir::Port& output : graph.outputs) outputs.push_back(values[output.node]);
  return outputs;
}

Model Model::with_interface(const std::vector<TensorInfo>& inputs,
                            const std::vector<TensorInfo>& outputs) const {
  if (inputs.size() != state_->inputs.size() || outputs.size() != state_->outputs.size()) {
    fail("The model has {} inputs and {} outputs, not {} and {}.", state_->inputs.size(),
         state_->outputs.size(), inputs.size(), outputs.size());
  }
  const ir::Graph graph = pin_axes(state_->graph, inputs);
  ir::Builder builder(graph);
  std::vector<ir::Value> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ir::Type& type = graph[graph.inputs[i].node].type;
    const ir::Value given = builder.input(inputs[i].name, inputs[i].type, type.shape);
    arguments.push_back(cast(given, type.element));
  }
  const std::vector<ir::Value> results = engine::replay(graph, arguments, builder);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].name.empty()) continue;
    builder.output(outputs[i].name, cast(results[i], outputs[i].type));
  }
  return engine::make_model(builder.finish(), state_->stated_shapes);
}

Model Model::with_outputs(const std::vector<std::string>& names) const {
  if (names.empty()) fail("A model needs at least one output.");
  ir::Graph graph = state_->graph;
  const std::vector<ir::Port> all = std::exchange(graph.outputs, {});
  for (const std::string& name : names) {
    const auto found = std::ranges::find(all, name, &ir::Port::name);
    if (found == all.end()) fail("The model has no output '{}'.", name);
    graph.outputs.push_back(*found);
  }
  return engine::make_model(ir::rebuild(graph, [](ir::NodeId, ir::Value copy) { return copy; }),
                            state_->stated_shapes);
}

}  // namespace stoker
