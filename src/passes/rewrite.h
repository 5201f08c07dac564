#pragma once

#include <functional>

#include "builder/formulas.h"

// What every rewrite is written with.

namespace stoker::passes {

// Rewrites are formulas over the IR from end to end.
using namespace ir;  // NOLINT(google-build-using-namespace)

/// Who reads each node of a graph.
class Users {
 public:
  explicit Users(const Graph& graph);

  /// Once for each operand.
  const std::vector<NodeId>& of(NodeId id) const { return users_[id]; }
  bool is_output(NodeId id) const { return outputs_[id] > 0; }
  /// Counts outputs too.
  int count(NodeId id) const { return static_cast<int>(users_[id].size()) + outputs_[id]; }
  /// The node that makes the only use of `id`, if there is one.
  std::optional<NodeId> only(NodeId id) const;

 private:
  std::vector<std::vector<NodeId>> users_;
  std::vector<int> outputs_;
};

/// A node that a rule is looking at. Its operands have been rewritten already.
struct Site {
  const Graph& source;
  const Users& users;
  /// The node in `source`, and its copy in the new graph.
  NodeId id;
  Value value;
  /// For each value of the new graph, the uses of the source's nodes that it stands for.
  const std::vector<int>& use_counts;
  /// The values that stand for the source's nodes before this one.
  const std::vector<Value>& earlier;

  int uses(Value x) const { return x.id() < std::ssize(use_counts) ? use_counts[x.id()] : 0; }
  /// Whether rewriting the user of `x` leaves `x` unused, so that no work is done twice.
  bool is_exclusive(Value x) const { return uses(x) <= 1; }
  /// Attributes the nodes added next to all those between `inputs` and this one.
  void absorb(const std::vector<Value>& inputs) const;
};

/// Gives what replaces the site's value, or no value.
using Rule = std::function<Value(const Site& site)>;

/// Applies `rule` once to each node that isn't constant, in order.
Graph rewrite(const Graph& graph, const Rule& rule);

bool applies(const Node& node, Function function);
inline bool applies(Value x, Function function) { return applies(x.node(), function); }
/// A Map or a Cast.
bool is_elementwise(const Node& node);
std::vector<Value> operands_of(Value x);

/// The node that `id` is a view of, or else `id`.
NodeId under_views(const Graph& graph, NodeId id);
/// Whether it is a Constant or a view of one.
bool is_stored(const Graph& graph, NodeId id);
bool is_stored(Value x);
/// A stored value, which the rewrite may not have reached yet.
Value copy_stored(Builder& builder, const Graph& graph, NodeId id);
/// The one value that all of `x`'s elements are known to have.
inline std::optional<double> uniform(Value x) { return x.builder().uniform(x); }
/// The operand that is computed last among those that are neither stored nor repeated. A fused
/// kernel is built around that one.
Value latest_operand(Value x);

}  // namespace stoker::passes
