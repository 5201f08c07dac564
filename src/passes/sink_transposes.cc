// Throughout, a value "has the order p" if it is a Transpose{p} of some value that is wanted
// instead. A node over such operands becomes a Transpose{p} of the node over those values.

#include <algorithm>
#include <utility>

#include "base/overloaded.h"
#include "ir/axes.h"
#include "passes/refinement.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

using Order = std::optional<Axes>;

Order order_of(Value x) {
  const auto* op = unbroadcast(x).as<Transpose>();
  return op != nullptr && !is_stored(x) ? Order(op->order) : std::nullopt;
}

/// How many of a node's first operands have the node's own axes.
size_t aligned_operands(const Node& node) {
  if (is_elementwise(node) || node.as<Concat>() != nullptr) return node.inputs.size();
  const bool has_one = node.as<Slice>() != nullptr || node.as<Pad>() != nullptr ||
                       node.as<Gather>() != nullptr || node.as<Reduce>() != nullptr ||
                       node.as<Softmax>() != nullptr || node.as<Normalize>() != nullptr;
  return has_one ? 1 : 0;
}

/// For each node, an order that a later Transpose would cancel.
std::vector<Order> wanted_orders(const Graph& graph) {
  std::vector<Order> wanted(graph.size());
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    if (const auto* op = node.as<Transpose>()) wanted[node.inputs[0]] = inverse(op->order);
    if (!wanted[id]) continue;
    for (const NodeId operand : std::span(node.inputs).first(aligned_operands(node))) {
      if (graph[operand].type.rank() == node.type.rank()) wanted[operand] = wanted[id];
    }
  }
  return wanted;
}

Axes sorted(Axes axes) {
  std::ranges::sort(axes);
  return axes;
}

/// The order of a Gather's result, whose `axis` has become `count` axes.
Axes gathered_order(const Axes& order, int axis, int count) {
  Axes result;
  for (const int source : order) {
    if (source == order[axis]) {
      for (int i = 0; i < count; ++i) result.push_back(source + i);
    } else {
      result.push_back(source > order[axis] ? source + count - 1 : source);
    }
  }
  return result;
}

/// `x` computed from its first `count` operands as they are before a Transpose{order}.
Value compute_before(Value x, size_t count, Axes order) {
  const Axes back = inverse(order);
  std::vector<Value> operands = operands_of(x);
  for (Value& operand : std::span(operands).first(count)) operand = transpose(operand, back);
  Op op = x.node().op;
  std::visit(Overloaded{
                 [&](Slice& it) {
                   it = {pick(it.starts, back), pick(it.shape, back), pick(it.steps, back)};
                 },
                 [&](Pad& it) { it = {pick(it.before, back), pick(it.after, back)}; },
                 [&](Concat& it) { it.axis = order[it.axis]; },
                 [&](Softmax& it) { it.axis = order[it.axis]; },
                 [&](Reduce& it) { it.axes = sorted(pick(order, it.axes)); },
                 [&](Normalize& it) { it.axes = sorted(pick(order, it.axes)); },
                 [&](Gather& it) {
                   const int axis = std::exchange(it.axis, order[it.axis]);
                   order = gathered_order(order, axis, operands[1].rank());
                 },
                 [](auto& /*it*/) {},
             },
             op);
  return transpose(x.builder().add(std::move(op), operands), order);
}

/// Whether computing `x` before a Transpose{order} needs no Transpose of an activation.
bool is_free(Value x, const Axes& order) {
  const std::vector<Value> operands = operands_of(x);
  return std::ranges::all_of(std::span(operands).first(aligned_operands(x.node())), [&](Value y) {
    return y.rank() == std::ssize(order) && !order_of(transpose(y, inverse(order)));
  });
}

Order choose_order(Value x, const Order& wanted) {
  if (x.as<Concat>() == nullptr) {
    const Value leader = is_elementwise(x.node()) ? latest_operand(x) : x.operand(0);
    if (leader && order_of(leader)) return order_of(leader);
  }
  for (const Value operand : operands_of(x)) {
    const Order order = operand.rank() == x.rank() ? order_of(operand) : std::nullopt;
    if (!order || x.as<Gather>() != nullptr) continue;
    if (is_free(x, *order) || (x.as<Concat>() != nullptr && order == wanted)) return order;
  }
  // A Transpose of unit axes is a Reshape, which shows no order. Only a later one tells it.
  return wanted && is_free(x, *wanted) ? wanted : std::nullopt;
}

/// A Reshape of a Transpose, on the finer axes that let the two change places.
class Shuffle {
 public:
  static std::optional<Shuffle> of(Value x) {
    const Order order = x.as<Reshape>() != nullptr ? order_of(x.operand(0)) : std::nullopt;
    auto fine = order ? refine(x.operand(0).shape(), x.shape()) : std::nullopt;
    return fine ? std::optional(Shuffle(x, *order, *std::move(fine))) : std::nullopt;
  }

  /// The same value as a Transpose{order} of something.
  Value with_order(const Axes& order) const {
    const Value moved = transpose(split_, pick(place_, fine_axes(inverse(order))));
    return transpose(reshape(moved, pick(shape_, inverse(order))), order);
  }

  /// The order for which that something is only a Reshape.
  Order free_order() const {
    Axes stored = pick(fine_.to, inverse(place_));
    stored.erase(std::unique(stored.begin(), stored.end()), stored.end());
    const Axes slots = long_axes(shape_);
    if (stored.size() != slots.size()) return std::nullopt;
    Axes back = all_axes(static_cast<int>(shape_.size()));  // Unit axes stay where they are.
    for (size_t i = 0; i < slots.size(); ++i) back[slots[i]] = stored[i];
    return std::ranges::is_sorted(pick(place_, fine_axes(back))) ? Order(inverse(back))
                                                                 : std::nullopt;
  }

  /// The elements on the finer axes, as a Transpose.
  Value refined() const { return transpose(split_, place_); }

  /// The parts of the Reshape's `axes`.
  Axes fine_axes(const Axes& axes) const {
    Axes parts;
    for (const int axis : axes) {
      for (int part = 0; part < std::ssize(fine_.to); ++part) {
        if (fine_.to[part] == axis) parts.push_back(part);
      }
    }
    return parts;
  }

 private:
  Shuffle(Value x, const Axes& order, Refinement fine) : shape_(x.shape()), fine_(std::move(fine)) {
    Axes stored = all_axes(static_cast<int>(fine_.shape.size()));
    std::ranges::stable_sort(stored, {}, [&](int part) { return order[fine_.from[part]]; });
    place_ = inverse(stored);
    split_ = reshape(transpose(x.operand(0), inverse(order)), pick(fine_.shape, stored));
  }

  Shape shape_;
  Refinement fine_;
  /// The Transpose's operand on the finer axes, and where each of those is in it.
  Value split_;
  Axes place_;
};

Value sink_reshape(Value x, const Order& wanted) {
  const std::optional<Shuffle> shuffle = Shuffle::of(x);
  if (!shuffle) return {};
  const Order free = shuffle->free_order();
  // A true shuffle, such as of channels or pixels, is done in the order that is needed next.
  return free || wanted ? shuffle->with_order(free ? *free : *wanted) : Value();
}

Value sink(Value x, const Order& wanted);

/// A group norm joins channels with pixels only to normalise them together.
Value sink_group_norm(Value x, Normalize op) {
  const std::optional<Shuffle> shuffle = Shuffle::of(x.operand(0));
  if (!shuffle) return {};
  op.axes = shuffle->fine_axes(op.axes);
  if (op.axes.empty()) return {};
  const Value norm = x.builder().add(std::move(op), {shuffle->refined()});
  const Value sunk = sink(norm, std::nullopt);
  return sunk ? reshape(sunk, x.shape()) : Value();
}

Value sink(Value x, const Order& wanted) {
  if (x.as<Reshape>() != nullptr) return sink_reshape(x, wanted);
  if (x.as<MatMul>() != nullptr) {
    const Order order = order_of(x.operand(0));
    const bool moves_rows = order && order->back() == x.rank() - 1 && x.operand(1).rank() == 2;
    return moves_rows ? compute_before(x, 1, *order) : Value();
  }
  const size_t count = aligned_operands(x.node());
  if (count == 0) return {};
  if (const auto* op = x.as<Normalize>()) {
    if (const Value norm = sink_group_norm(x, *op)) return norm;
  }
  const Order order = choose_order(x, wanted);
  return order ? compute_before(x, count, *order) : Value();
}

}  // namespace

Graph sink_transposes(const Graph& graph) {
  const std::vector<Order> wanted = wanted_orders(graph);
  return rewrite(graph, [&](const Site& site) { return sink(site.value, wanted[site.id]); });
}

}  // namespace stoker::passes
