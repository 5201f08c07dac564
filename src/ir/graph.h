#pragma once

#include <string>
#include <vector>

#include "ir/ops.h"

namespace stoker::ir {

struct Type {
  DataType element = DataType::float32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};

/// A node's place in its graph, which also names its one value.
using NodeId = int;

/// Ascending indices into `Graph::origins`.
using Origins = std::vector<int>;

struct Node {
  Op op;
  std::vector<NodeId> inputs;
  Type type;
  /// The model's nodes that this one does work for.
  Origins origins;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

/// A node of the source model, for messages and profiles.
struct Origin {
  std::string name, op_type;
  /// The model's name for its result, unless it has several.
  std::string result;
  /// Its values, or those that it multiplies, are too large for FP16, so they keep 32 bits.
  bool is_wide = false;
};

/// An input or output under the model's name for it.
struct Port {
  std::string name;
  NodeId node;
};

/// What the input shapes must satisfy but could not be proved. It is checked at bind.
struct Condition {
  enum class Kind : uint8_t { equal, at_most };
  Kind kind;
  Dim left, right;
  /// What needs it, in the user's terms.
  std::string reason;
};

/// A network as primitives in topological order. Each axis of an input is a constant or one symbol.
struct Graph {
  std::vector<Node> nodes;
  std::vector<Port> inputs, outputs;
  std::vector<std::string> symbols;
  std::vector<Condition> conditions;
  std::vector<Origin> origins;

  const Node& operator[](NodeId id) const { return nodes[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes.size()); }

  /// Appends a node, typed by its shape rule, which throws on operands that don't fit.
  NodeId add(Op op, std::vector<NodeId> operands, Origins from = {});
};

/// Whether the host must steer it, because it has control nodes.
bool has_control(const Graph& graph);

/// Whether a node does work for a wide origin.
bool is_wide(const Graph& graph, NodeId id);

/// The model's name for a node's value, or for the nearest value that it has a name for. It is
/// empty for a constant.
std::string tensor_name(const Graph& graph, NodeId id);

/// For each node, the nodes that read it, once for each operand. Outputs aren't counted.
std::vector<std::vector<NodeId>> users_of(const Graph& graph);

/// Throws unless the graph is in order and each node has the type that its shape rule gives.
void verify(const Graph& graph);

std::string text(const Graph& graph);
/// A primitive and its attributes, such as "Reduce{combine=sum, axes=[1]}".
std::string text(const Op& op, std::span<const std::string> symbols = {});

}  // namespace stoker::ir
