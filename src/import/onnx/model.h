#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The messages of an ONNX file. Their texts and tensors point into the file's bytes.

namespace stoker::import::onnx {

using Names = std::vector<std::string_view>;

struct GraphProto;

/// A single number or text is held as a list of one.
struct AttributeProto {
  std::string_view name;
  /// Inside a function, the caller's attribute that stands in for this one.
  std::string_view reference;
  std::vector<int64_t> integers;
  std::vector<float> floats;
  Names texts;
  /// A TensorProto.
  std::optional<std::string_view> tensor;
  std::shared_ptr<const GraphProto> graph;
};

struct NodeProto {
  /// The default domain is "". A node without a name has that of its first output.
  std::string_view name, op_type, domain, overload;
  /// An empty name leaves out an optional one.
  Names inputs, outputs;
  std::vector<AttributeProto> attributes;
};

struct PortProto {
  /// With no extent it is open.
  struct Axis {
    std::optional<int64_t> extent;
    std::string_view name;
  };
  std::string_view name;
  /// Whether it is a sequence, optional, map or sparse tensor.
  bool is_container = false;
  int64_t element = 0;
  std::optional<std::vector<Axis>> shape;
};

struct GraphProto {
  /// Each comes after those whose outputs it reads.
  std::vector<NodeProto> nodes;
  std::vector<PortProto> inputs, outputs;
  /// TensorProtos.
  std::vector<std::string_view> initializers;
};

/// The version of each domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view name, domain, overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct ModelProto {
  GraphProto graph;
  Opsets opsets;
  std::vector<FunctionProto> functions;

  /// The function that a node calls, if any.
  const FunctionProto* callee(const NodeProto& node) const;
};

ModelProto parse_model(std::string_view file);

/// Such as "node 'conv1' (Conv)".
std::string describe(const NodeProto& node);

}  // namespace stoker::import::onnx
