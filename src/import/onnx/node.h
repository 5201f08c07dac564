#pragma once

#include "base/error.h"
#include "import/onnx/axes.h"
#include "import/onnx/scope.h"

namespace stoker::import::onnx {

/// An ONNX node as its operator's lowering sees it. What is required but absent throws.
class Node {
 public:
  Node(const Scope& scope, const NodeProto& proto, bool widens)
      : scope_(scope), proto_(proto), widens_(widens) {}

  const Scope& scope() const { return scope_; }
  ir::Builder& builder() const { return scope_.importer().builder; }
  int64_t opset() const { return scope_.opset(proto_.domain); }

  int input_count() const { return static_cast<int>(proto_.inputs.size()); }
  int output_count() const { return static_cast<int>(proto_.outputs.size()); }
  bool wants(int output) const {
    return output < output_count() && !proto_.outputs[output].empty();
  }

  /// No other node of the graph has this name.
  std::string_view first_output() const { return output_count() > 0 ? proto_.outputs[0] : ""; }

  const Variable& variable(int index) const;
  /// The inputs from `first` on.
  Variables variables(int first) const;
  Value operator[](int index) const;
  /// An input that must have `rank` axes, or at least so many.
  Value ranked(int index, int rank) const;
  Value at_least(int index, int rank) const;
  /// Null if it is left out.
  Value optional(int index) const;
  Typed typed(int index) const { return {(*this)[index], variable(index).tensor.narrow}; }
  Values inputs() const;
  /// What older opsets give as an attribute and newer ones as an input. Null if there is neither.
  Value setting(std::string_view name, int index) const;
  Value required_setting(std::string_view name, int index) const;

  bool has(std::string_view name) const { return scope_.attribute(proto_, name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  std::string_view text(std::string_view name,
                        std::optional<std::string_view> otherwise = {}) const;
  Integers integers(std::string_view name, Integers otherwise = {}) const;
  std::vector<double> reals(std::string_view name) const;
  Names texts(std::string_view name) const;
  Typed tensor(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;

  /// A text that must be one of `options`. The first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> options) const;
  /// The attribute "axis", counted from the start of `rank` axes.
  int axis(int rank, std::optional<int64_t> otherwise = {}) const;
  /// The element type that an attribute names.
  ElementType type(std::string_view name, ElementType otherwise) const;

 private:
  const AttributeProto& required(std::string_view name) const;

  const Scope& scope_;
  const NodeProto& proto_;
  bool widens_;
};

}  // namespace stoker::import::onnx
