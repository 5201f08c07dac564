#include <fmt/format.h>

#include <filesystem>

#include "engine/file/engine_file.h"
#include "engine/model_state.h"
#include "engine/naming.h"
#include "engine/tensors.h"
#include "flow/perform.h"
#include "import/caffe/import.h"
#include "import/onnx/import.h"
#include "stoker/caffe.h"

namespace stoker {
namespace engine {

std::vector<ir::Dim> substitution(const Pins& pins) {
  std::vector<ir::Dim> values;
  for (int i = 0; i < pins.size(); ++i) {
    values.push_back(pins[i] == kOpen ? ir::Dim::symbol(i) : pins[i]);
  }
  return values;
}

Model make_model(ir::Graph graph, std::vector<Shape> stated_shapes) {
  const Pins none(graph.symbols.size(), kOpen);
  auto inputs = describe(graph, graph.inputs, none);
  auto outputs = describe(graph, graph.outputs, none);
  return Model(std::make_shared<Model::State>(Model::State{
      std::move(graph), std::move(inputs), std::move(outputs), std::move(stated_shapes)}));
}

std::vector<TensorInfo> describe(const ir::Graph& graph, std::span<const ir::Port> ports,
                                 const Pins& pins) {
  const std::vector<ir::Dim> values = substitution(pins);
  std::vector<TensorInfo> infos;
  for (const ir::Port& port : ports) {
    const ir::Type& type = graph[port.node].type;
    TensorInfo& info = infos.emplace_back(TensorInfo{port.name, type.element});
    for (const ir::Dim& declared : type.shape) {
      const ir::Dim dim = declared.substitute(values);
      info.shape.push_back(dim.is_constant() ? dim.value() : kOpen);
      info.axes.push_back(dim.text(graph.symbols));
    }
  }
  return infos;
}

int input_index(const ir::Graph& graph, std::string_view name) {
  std::vector<std::string_view> names;
  for (const ir::Port& input : graph.inputs) {
    if (input.name == name) return static_cast<int>(names.size());
    names.push_back(input.name);
  }
  fail("The model has no input '{}'. It has: '{}'.", name, fmt::join(names, "', '"));
}

void check_type(std::string_view role, const TensorInfo& port, const Tensor& tensor) {
  if (!tensor) fail("{} '{}' is missing.", role, port.name);
  if (tensor.type() != port.type) {
    fail("{} '{}' must be {}, not {}.", role, port.name, name_of(port.type),
         name_of(tensor.type()));
  }
}

std::vector<Tensor> in_input_order(const Model& model, const NamedTensors& tensors) {
  std::vector<Tensor> ordered(model.inputs().size());
  for (const auto& [name, tensor] : tensors) {
    Tensor& place = ordered[input_index(model.state().graph, name)];
    if (place) fail("Input '{}' is given twice.", name);
    place = tensor;
  }
  for (size_t i = 0; i < ordered.size(); ++i) check_type("Input", model.inputs()[i], ordered[i]);
  return ordered;
}

}  // namespace engine

namespace {

Model import_model(const Bytes& bytes, const std::optional<std::string>& folder) {
  if (engine::begins_as_engine_file(bytes.text())) return engine::decode_file(bytes).recipe.model;
  return engine::make_model(import::import_onnx(bytes, folder));
}

}  // namespace

Model Model::read(const std::string& path, const std::string& weights) {
  const Bytes bytes = read_file(path);
  if (import::is_prototxt(bytes.text())) {
    const CaffeNetwork network = read_caffe(path, weights);
    return network.blobs.with_outputs(network.results);
  }
  return engine::naming_file(path, [&] {
    if (!weights.empty()) fail("It names its own weights, so '{}' can't be used.", weights);
    return import_model(bytes, std::filesystem::path(path).parent_path());
  });
}

Model Model::parse(std::span<const std::byte> bytes, const std::string& folder) {
  return import_model(engine::copy_of(bytes),
                      folder.empty() ? std::nullopt : std::optional(folder));
}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Model::outputs() const { return state_->outputs; }
size_t Model::node_count() const { return state_->graph.origins.size(); }
std::string Model::text() const { return ir::text(state_->graph); }

NamedTensors Model::evaluate(const NamedTensors& inputs) const {
  std::vector<ir::Literal> literals;
  for (const Tensor& input : engine::in_input_order(*this, inputs)) {
    literals.push_back(engine::to_literal(input));
  }
  NamedTensors results;
  for (const ir::Literal& output : flow::evaluate(state_->graph, literals)) {
    results.add(outputs()[results.size()].name, engine::to_tensor(output));
  }
  return results;
}

}  // namespace stoker
