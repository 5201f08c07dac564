#include "import/onnx/import.h"

#include <algorithm>

#include "import/capacity.h"
#include "import/foreign.h"
#include "import/onnx/operators.h"
#include "import/protobuf.h"

namespace stoker::import {
namespace onnx {
namespace {

/// What exporters call an axis that has no name. Two of these need not be equal.
constexpr std::string_view kPlaceholders[] = {"", "?", "*", "-1", "None"};

using Symbols = std::map<std::string_view, Dim>;

Shape input_shape(const PortProto& port, ir::Builder& builder, Symbols& symbols) {
  if (!port.shape) fail("its number of axes is not stated; export it with a shape");
  Shape shape;
  for (const auto& [extent, name] : *port.shape) {
    if (extent) {
      shape.emplace_back(*extent);
    } else if (std::ranges::count(kPlaceholders, name) > 0) {
      shape.push_back(builder.symbol(fmt::format("{}[{}]", port.name, shape.size())));
    } else {
      if (!symbols.contains(name)) symbols[name] = builder.symbol(std::string(name));
      shape.push_back(symbols[name]);
    }
  }
  check_capacity(shape);
  return shape;
}

void define_inputs(const GraphProto& graph, Scope& scope) {
  ir::Builder& builder = scope.importer().builder;
  Symbols symbols;
  for (const PortProto& port : graph.inputs) {
    // Older exporters list the weights as inputs too.
    if (scope.defines(port.name)) continue;
    try {
      if (port.is_container) fail("sequences, optionals and maps are not supported as inputs");
      const auto [storage, narrow] = element_type(port.element);
      const Shape shape = input_shape(port, builder, symbols);
      scope.define(port.name, Typed{builder.input(std::string(port.name), storage, shape), narrow});
    } catch (const Error& error) {
      fail("input '{}': {}", port.name, error.what());
    }
  }
}

void define_outputs(const GraphProto& graph, const Variables& results, ir::Builder& builder) {
  if (graph.outputs.empty()) fail("the model has no outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const PortProto& port = graph.outputs[i];
    if (port.is_container || !results[i].tensor.value) {
      fail("output '{}': sequences, optionals and maps are not supported as outputs", port.name);
    }
    builder.output(std::string(port.name), results[i].value());
  }
}

ModelProto parse(std::string_view file) {
  try {
    return parse_model(file);
  } catch (const Malformed& error) {
    refuse_foreign(file);
    if (file.starts_with('\n')) {
      fail(
          "the file is not ONNX. A caffemodel goes with its prototxt, as its weights, and a "
          "TensorFlow graph converts with tf2onnx");
    }
    fail("the file is not a whole ONNX model: {}", error.what());
  }
}

}  // namespace
}  // namespace onnx

ir::Graph import_onnx(const Bytes& model, const std::optional<std::string>& folder) {
  const onnx::ModelProto proto = onnx::parse(model.text());
  check_supported(proto);
  onnx::Importer importer{proto, {model, folder}};
  onnx::Scope scope(importer);
  scope.define_initializers(proto.graph);
  onnx::define_inputs(proto.graph, scope);
  onnx::define_outputs(proto.graph, scope.lower(proto.graph), importer.builder);
  return importer.builder.finish();
}

NamedTensor read_onnx_tensor(const Bytes& tensor) {
  try {
    onnx::Tensor read = onnx::TensorReader(tensor, std::nullopt).read(tensor.text());
    return {std::string(read.name), std::move(read.value)};
  } catch (const Malformed& error) {
    refuse_foreign(tensor.text());
    fail("the file is not a whole ONNX tensor: {}", error.what());
  }
}

}  // namespace stoker::import
