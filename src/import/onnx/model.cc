#include "import/onnx/model.h"

#include <algorithm>
#include <tuple>

#include "import/capacity.h"
#include "import/onnx/node_order.h"
#include "import/protobuf.h"

// The field numbers are those of onnx.proto.

namespace stoker::import::onnx {
namespace {

GraphProto parse_graph(std::string_view message, int depth);

std::string_view domain_of(const Field& field) {
  return field.bytes() == "ai.onnx" ? "" : field.bytes();
}

/// Writers of proto3 leave out a zero, so that only the attribute's type tells of it.
void restore_zero(AttributeProto& attribute, int64_t type) {
  if (type == 1 && attribute.floats.empty()) attribute.floats = {0};
  if (type == 2 && attribute.integers.empty()) attribute.integers = {0};
  if (type == 3 && attribute.texts.empty()) attribute.texts = {""};
}

AttributeProto parse_attribute(std::string_view message, int depth) {
  AttributeProto attribute;
  int64_t type = 0;
  for (const Field& field : fields_of(message)) {
    switch (field.number()) {
      case 1: attribute.name = field.bytes(); break;
      case 2:
      case 7: field.append_to(attribute.floats); break;
      case 3:
      case 8: field.append_to(attribute.integers); break;
      case 4:
      case 9: attribute.texts.push_back(field.bytes()); break;
      case 5: attribute.tensor = field.bytes(); break;
      case 6:
        attribute.graph = std::make_shared<GraphProto>(parse_graph(field.bytes(), depth + 1));
        break;
      case 20: type = field.integer(); break;
      case 21: attribute.reference = field.bytes(); break;
      default: break;
    }
  }
  restore_zero(attribute, type);
  return attribute;
}

NodeProto parse_node(std::string_view message, int depth) {
  NodeProto node;
  for (const Field& field : fields_of(message)) {
    switch (field.number()) {
      case 1: node.inputs.push_back(field.bytes()); break;
      case 2: node.outputs.push_back(field.bytes()); break;
      case 3: node.name = field.bytes(); break;
      case 4: node.op_type = field.bytes(); break;
      case 5: node.attributes.push_back(parse_attribute(field.bytes(), depth)); break;
      case 7: node.domain = domain_of(field); break;
      case 8: node.overload = field.bytes(); break;
      default: break;
    }
  }
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  return node;
}

std::vector<PortProto::Axis> parse_shape(std::string_view message) {
  std::vector<PortProto::Axis> shape;
  for (const Field& dimension : fields_of(message)) {
    PortProto::Axis& axis = shape.emplace_back();
    for (const Field& field : fields_of(dimension.bytes())) {
      // Some exporters write -1 for an open axis.
      if (field.number() == 1 && field.integer() >= 0) axis.extent = field.integer();
      if (field.number() == 2) axis.name = field.bytes();
    }
  }
  return shape;
}

void parse_type(std::string_view message, PortProto& port) {
  constexpr int kTensor = 1, kDenotation = 6;
  for (const Field& kind : fields_of(message)) {
    if (kind.number() != kTensor) {
      port.is_container |= kind.number() != kDenotation;
      continue;
    }
    for (const Field& field : fields_of(kind.bytes())) {
      if (field.number() == 1) port.element = field.integer();
      if (field.number() == 2) port.shape = parse_shape(field.bytes());
    }
  }
}

PortProto parse_port(std::string_view message) {
  PortProto port;
  for (const Field& field : fields_of(message)) {
    if (field.number() == 1) port.name = field.bytes();
    if (field.number() == 2) parse_type(field.bytes(), port);
  }
  return port;
}

GraphProto parse_graph(std::string_view message, int depth) {
  if (depth > kMaxNesting) fail("subgraphs are nested past the limit of {}", kMaxNesting);
  GraphProto graph;
  for (const Field& field : fields_of(message)) {
    switch (field.number()) {
      case 1: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
      case 5: graph.initializers.push_back(field.bytes()); break;
      case 11: graph.inputs.push_back(parse_port(field.bytes())); break;
      case 12: graph.outputs.push_back(parse_port(field.bytes())); break;
      case 15: fail("sparse initializers are not supported; export dense weights");
      default: break;
    }
  }
  sort_nodes(graph.nodes);
  return graph;
}

void parse_opset(std::string_view message, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  for (const Field& field : fields_of(message)) {
    if (field.number() == 1) domain = domain_of(field);
    if (field.number() == 2) version = field.integer();
  }
  opsets[domain] = version;
}

FunctionProto parse_function(std::string_view message) {
  FunctionProto function;
  for (const Field& field : fields_of(message)) {
    switch (field.number()) {
      case 1: function.name = field.bytes(); break;
      case 4: function.body.inputs.push_back({field.bytes()}); break;
      case 5: function.body.outputs.push_back({field.bytes()}); break;
      case 7: function.body.nodes.push_back(parse_node(field.bytes(), 0)); break;
      case 9: parse_opset(field.bytes(), function.opsets); break;
      case 10: function.domain = domain_of(field); break;
      case 11: function.defaults.push_back(parse_attribute(field.bytes(), 0)); break;
      case 13: function.overload = field.bytes(); break;
      default: break;
    }
  }
  sort_nodes(function.body.nodes);
  return function;
}

auto signature(const FunctionProto& function) {
  return std::tie(function.domain, function.name, function.overload);
}

}  // namespace

const FunctionProto* ModelProto::callee(const NodeProto& node) const {
  const auto wanted = std::tie(node.domain, node.op_type, node.overload);
  const auto found = std::ranges::lower_bound(functions, wanted, {}, signature);
  return found != functions.end() && signature(*found) == wanted ? &*found : nullptr;
}

ModelProto parse_model(std::string_view file) {
  ModelProto model;
  bool has_graph = false;
  for (const Field& field : fields_of(file)) {
    switch (field.number()) {
      case 1: field.integer(); break;  // Caffe and TensorFlow have other things here.
      case 7:
        model.graph = parse_graph(field.bytes(), 0);
        has_graph = true;
        break;
      case 8: parse_opset(field.bytes(), model.opsets); break;
      case 25: model.functions.push_back(parse_function(field.bytes())); break;
      default: break;
    }
  }
  // The operator sets follow the graph, so a file that ends between the two still parses.
  if (!has_graph || model.opsets.empty()) throw Malformed(has_graph);
  std::ranges::sort(model.functions, {}, signature);
  return model;
}

std::string describe(const NodeProto& node) {
  return fmt::format("node '{}' ({})", node.name, node.op_type);
}

}  // namespace stoker::import::onnx
