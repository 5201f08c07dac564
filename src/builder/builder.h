#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "ir/graph.h"

namespace stoker::ir {

class Builder;

/// A value of a graph under construction. It stays valid while nodes are added, and so do the
/// references that it gives.
class Value {
 public:
  Value() = default;
  Value(Builder& builder, NodeId id) : builder_(&builder), id_(id) {}

  explicit operator bool() const { return builder_ != nullptr; }
  bool operator==(const Value&) const = default;

  Builder& builder() const { return *builder_; }
  NodeId id() const { return id_; }
  const Node& node() const;
  template <class T>
  const T* as() const {
    return node().as<T>();
  }
  Value operand(int index) const { return {*builder_, node().inputs[index]}; }

  DataType element() const { return node().type.element; }
  const Shape& shape() const { return node().type.shape; }
  int rank() const { return node().type.rank(); }
  /// A negative axis counts from the end.
  const Dim& dim(int axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }

 private:
  Builder* builder_ = nullptr;
  NodeId id_ = -1;
};

/// Builds a graph in canonical form: `add` folds constants and shape arithmetic, drops identities,
/// composes views and returns the existing node for a repeated one. Views of large constants stay
/// views, so weights aren't copied.
class Builder {
 public:
  Builder();
  /// Starts with `source`'s symbols, conditions and origins, and no nodes. Those conditions must
  /// cover what is added, whereas an empty builder derives them from each primitive.
  explicit Builder(const Graph& source);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Dim symbol(std::string name);
  int symbol_count() const;
  Value input(std::string name, DataType type, Shape shape);
  void output(std::string name, Value value);
  Value add(Op op, std::span<const Value> operands);
  Value add(Op op, std::initializer_list<Value> operands = {});

  /// Attributes the nodes added from now on to a new origin, or to existing ones.
  void begin_origin(Origin origin);
  void set_origins(Origins origins);

  /// Throws now if it is provably false, and otherwise has it checked at bind unless it is proved.
  void require(Condition::Kind kind, const Dim& left, const Dim& right, std::string_view reason);
  /// Whether `left <= right` provably holds at every size that the conditions so far allow.
  bool proves_at_most(const Dim& left, const Dim& right) const;

  /// Whether a value depends on no input and no symbol.
  bool is_constant(Value value) const;
  /// The elements of such a value.
  std::optional<Literal> literal(Value value);
  /// The one value that all elements of a constant have.
  std::optional<double> uniform(Value value);
  /// The elements of a small integer tensor that depends only on the inputs' shapes.
  std::optional<std::vector<Dim>> dims(Value value);

  /// An int64 scalar, which must not be negative, as a dimension. If the shapes don't decide it, it
  /// is a new symbol that is measured at this point of each run.
  Dim measure(Value scalar);
  /// Whether a dimension is a symbol that only a run gives a value.
  bool is_late(const Dim& dim) const;
  /// A slot for Assign and Recall.
  int new_slot();
  /// Calls `build`. If that throws or returns false, all that it added is taken back.
  bool attempt(const std::function<bool()>& build);

  /// The graph, without the nodes that no output needs. Inputs stay. A symbol that must equal
  /// another or a constant is replaced by it, and the others keep their numbers.
  Graph finish();

 private:
  friend class Value;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker::ir
