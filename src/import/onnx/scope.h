#pragma once

#include <unordered_map>

#include "import/onnx/model.h"
#include "import/onnx/open_sequence.h"
#include "import/onnx/tensor.h"

namespace stoker::import::onnx {

/// What a name stands for: a tensor, a sequence of them, or nothing, as an empty optional does.
struct Variable {
  Variable() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Variable(Value value) : tensor{value} {}
  Variable(const Typed& tensor) : tensor(tensor) {}
  // NOLINTEND(google-explicit-constructor)
  explicit Variable(Values sequence) : sequence(std::move(sequence)) {}
  explicit Variable(OpenSequence open) : open(std::move(open)) {}

  explicit operator bool() const { return tensor.value || is_sequence(); }
  bool is_sequence() const { return sequence || open; }
  /// Throws unless it is a tensor.
  Value value() const;

  Typed tensor;
  /// A sequence is a list while its length is fixed.
  std::optional<Values> sequence;
  std::optional<OpenSequence> open;
};
using Variables = std::vector<Variable>;

/// What all the scopes of one model share.
struct Importer {
  const ModelProto& model;
  TensorReader tensors;
  ir::Builder builder;
  int64_t nodes_lowered = 0;
};

/// The names of one graph or function call, while its nodes are lowered.
class Scope {
 public:
  /// The main graph's.
  explicit Scope(Importer& importer);

  Importer& importer() const { return importer_; }
  int64_t opset(std::string_view domain) const;

  bool defines(std::string_view name) const { return variables_.contains(name); }
  void define(std::string_view name, Variable variable);
  void define_initializers(const GraphProto& graph);
  /// Lowers the nodes from number `first` on, and returns the outputs.
  Variables lower(const GraphProto& graph, size_t first = 0);

  /// Lowers a graph that sees this scope's names.
  Variables lower_subgraph(const GraphProto& graph, const Variables& arguments) const;

  /// An empty name stands for nothing. Throws on an unknown one.
  const Variable& find(std::string_view name) const;
  /// Follows a function's reference to its caller's attribute. Null if there is none.
  const AttributeProto* attribute(const NodeProto& node, std::string_view name) const;

 private:
  /// Where a function's attributes come from.
  struct Call {
    const Scope& caller;
    const NodeProto& node;
    const FunctionProto& function;
  };

  Scope(const Scope& around, const Call* call);
  Variables lower_with(const GraphProto& graph, const Variables& arguments);
  void define_outputs(const NodeProto& node, Variables results);
  Variables lower_node(const NodeProto& node) const;
  Variables call(const FunctionProto& function, const NodeProto& node) const;

  Importer& importer_;
  const Scope* outer_ = nullptr;
  const Call* call_ = nullptr;
  int depth_ = 0;
  std::unordered_map<std::string_view, Variable> variables_;
};

}  // namespace stoker::import::onnx
