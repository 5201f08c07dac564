#include "program/placement.h"

#include <algorithm>
#include <utility>

namespace stoker::program {
namespace {

using ir::NodeId;

/// How many operations a value may take for each of several users to repeat them, and for one user.
constexpr int kCheap = 16, kLargest = 64;

/// The index that a Reshape's or Transpose's operand must have for its result to have `index`.
std::optional<Affine> invert_view(const ir::Node& view, const Shape& operand, const Affine& index) {
  if (view.as<ir::Reshape>() != nullptr) {
    return apply_view(ir::Reshape{operand}, view.type.shape, index);
  }
  const auto* transpose = view.as<ir::Transpose>();
  if (transpose == nullptr) return std::nullopt;
  Affine result = index;
  for (size_t axis = 0; axis < operand.size(); ++axis) {
    result.strides[transpose->order[axis]] = index.strides[axis];
  }
  return result;
}

/// The places of a Broadcast's operand, one for each repeat, or none if those are many.
std::vector<Place> invert_broadcast(const Shape& from, const Shape& to, const Place& place) {
  constexpr int64_t kMostRepeats = 4;
  std::vector<Place> places = {place};
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (from[axis] == to[axis]) continue;
    const Dim count = to[axis] * std::ssize(places);
    if (!count.is_constant() || count.value() > kMostRepeats) return {};
    for (Place first : std::exchange(places, {})) {
      Affine& index = first.access.index;
      const Dim stride = std::exchange(index.strides[axis], 0);
      for (int64_t i = 0; i < to[axis].value(); ++i, index.offset = index.offset + stride)
        places.push_back(first);
    }
  }
  return places;
}

class Placer {
 public:
  Placer(const ir::Graph& graph, const FusionRules& rules, const std::vector<NodeId>& owners,
         const std::vector<Needs>& needs)
      : graph_(graph), rules_(rules), owners_(owners), needs_(needs), facts_(graph.size()) {
    result_.nodes.resize(graph.size());
  }

  Placement run() {
    learn_from_operands();
    for (int port = 0; port < graph_.outputs.size(); ++port) {
      const NodeId id = graph_.outputs[port].node;
      facts_[id].places.push_back(whole(id, Buffer::Kind::output, graph_[id].type.element, port));
    }
    for (NodeId id = graph_.size(); id-- > 0;) visit(id);
    return std::move(result_);
  }

 private:
  struct Facts {
    /// It comes from a product, so it is stored in the activation type.
    bool is_activation = false;
    bool is_costly = false;
    /// How users want it: as an address, computed in their own code, or in 32 bits.
    bool addressed = false, computed = false, wide = false;
    /// Where users want it written.
    std::vector<Place> places;
  };

  void learn_from_operands() {
    const std::vector<std::vector<NodeId>> users = ir::users_of(graph_);
    std::vector<int> costs(graph_.size());
    std::vector<bool> reads_data(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const ir::Node& node = graph_[id];
      Facts& facts = facts_[id];
      reads_data[id] = node.as<ir::Input>() != nullptr || owners_[id] >= 0;
      facts.is_activation = owners_[id] == id;
      for (const NodeId input : node.inputs) {
        facts.is_activation |= facts_[input].is_activation;
        reads_data[id] = reads_data[id] || reads_data[input];
        costs[id] += costs[input];
      }
      // Sums can be large too.
      if (node.as<ir::Reduce>() != nullptr || is_wide(graph_, id)) facts.is_activation = false;
      if (!node.inputs.empty() && !ir::is_view(node.op)) ++costs[id];
      const bool shared = std::ranges::any_of(users[id], [&](NodeId user) {
        return user != users[id][0] || graph_[user].as<ir::Broadcast>() != nullptr;
      });
      facts.is_costly =
          !ir::is_view(node.op) && costs[id] > (shared && reads_data[id] ? kCheap : kLargest);
      if (facts.is_costly || owners_[id] >= 0 || node.as<ir::Concat>() != nullptr) costs[id] = 0;
    }
  }

  DataType narrowed(NodeId id) const {
    const DataType type = graph_[id].type.element;
    return type == DataType::float32 ? rules_.activation_type : type;
  }

  Place whole(NodeId id, Buffer::Kind kind, DataType type, int port = -1) {
    return allocate(id, graph_[id].type.shape, kind, type, port);
  }

  Place allocate(NodeId id, const Shape& shape, Buffer::Kind kind, DataType type, int port = -1) {
    result_.buffers.push_back({.kind = kind,
                               .type = type,
                               .count = ir::product(shape),
                               .port = port,
                               .name = tensor_name(graph_, id)});
    return {{static_cast<BufferId>(result_.buffers.size() - 1), Affine::dense(shape)}};
  }

  /// Makes one of the node's places readable.
  Place readable(Place& place) {
    place.regions.push_back(result_.regions++);
    return place;
  }

  /// A buffer whose rows are aligned.
  Place padded(NodeId id, DataType type) {
    Shape shape = graph_[id].type.shape;
    const int64_t elements = rules_.row_alignment / static_cast<int64_t>(size_of(type));
    shape.back() = ir::ceil_div(shape.back(), elements) * elements;
    Place place = allocate(id, shape, Buffer::Kind::scratch, type);
    if (graph_[id].type.shape.back() == 1) place.access.index.strides.back() = 0;
    return place;
  }

  void add_rows(NodeId id) {
    result_.nodes[id].rows = readable(facts_[id].places.emplace_back(padded(id, narrowed(id))));
  }

  /// A product stores aligned rows several times as fast, and long ones waste little on padding.
  bool is_better_padded(NodeId id) const {
    constexpr int64_t kLongRow = 16;
    if (rules_.row_alignment == 0 || needs_[id].memory || owners_[id] < 0) return false;
    const ir::Node& anchor = graph_[owners_[id]];
    return (anchor.as<ir::MatMul>() != nullptr || anchor.as<ir::Conv>() != nullptr) &&
           anchor.type.shape.back().is_at_least(kLongRow);
  }

  /// Users read a value from a place that it goes to anyway, if that is as good as its own buffer.
  void add_home(NodeId id) {
    Facts& facts = facts_[id];
    const ir::Type& type = graph_[id].type;
    const DataType stored = result_.nodes[id].is_narrow ? narrowed(id) : type.element;
    auto place = std::ranges::find_if(facts.places, [&](const Place& place) {
      const Affine& index = place.access.index;
      return size_of(result_.buffers[place.access.buffer].type) >= size_of(stored) &&
             (needs_[id].memory ? index.strides == Affine::dense(type.shape).strides
                                : has_aligned_rows(type.shape, index, 1));
    });
    if (place == facts.places.end()) {
      place = facts.places.insert(place, is_better_padded(id)
                                             ? padded(id, stored)
                                             : whole(id, Buffer::Kind::scratch, stored));
    }
    result_.nodes[id].home = readable(*place);
  }

  void visit(NodeId id) {
    const ir::Node& node = graph_[id];
    Facts& facts = facts_[id];
    Placed& placed = result_.nodes[id];
    const bool is_read = facts.addressed || facts.computed;
    placed.is_narrow = facts.is_activation && !facts.wide;
    if (needs_[id].rows) add_rows(id);

    if (const auto* input = node.as<ir::Input>()) {
      placed.home = whole(id, Buffer::Kind::input, node.type.element, input->index);
    } else if (const auto* constant = node.as<ir::Constant>()) {
      placed.home = whole(id, Buffer::Kind::constant, node.type.element);
      result_.buffers.back().value = constant->value;
    } else if (ir::is_view(node.op)) {
      visit_view(id);
      return;
    } else if (facts.addressed && only_widens(id)) {
      facts_[node.inputs[0]].addressed = true;
    } else if (is_read && (facts.addressed || facts.is_costly || owners_[id] >= 0 ||
                           node.as<ir::Concat>() != nullptr)) {
      add_home(id);
    } else if (needs_[id].memory) {
      add_home(id);
    }

    if (node.as<ir::Concat>() != nullptr) {
      share_among_parts(id);
      return;
    }
    placed.writes = std::move(facts.places);
    if (owners_[id] == id) {
      visit_anchor(id);
      return;
    }
    for (const NodeId input : node.inputs) {
      if (owners_[id] < 0 || owners_[input] != owners_[id]) facts_[input].computed = true;
    }
  }

  /// Where a view's operand must go for the view to be at `place`. Empty if that takes a copy.
  std::vector<Place> places_before(NodeId view, Place place) const {
    constexpr size_t kMostStores = 16;
    const ir::Node& node = graph_[view];
    const Shape& from = graph_[node.inputs[0]].type.shape;
    if (node.as<ir::Broadcast>() != nullptr) {
      NodeId source = view;
      while (ir::is_view(graph_[source].op)) source = graph_[source].inputs[0];
      if (owners_[source] < 0 || facts_[node.inputs[0]].places.size() >= kMostStores) return {};
      return invert_broadcast(from, node.type.shape, place);
    }
    const std::optional<Affine> index = invert_view(node, from, place.access.index);
    if (!index) return {};
    place.access.index = *index;
    return {place};
  }

  /// A Cast from the activation type to float32, which a load does anyway.
  bool only_widens(NodeId id) const {
    const ir::Node& node = graph_[id];
    return node.as<ir::Cast>() != nullptr && node.type.element == DataType::float32 &&
           graph_[node.inputs[0]].type.element == rules_.activation_type && owners_[id] < 0 &&
           !needs_[id].memory;
  }

  void visit_view(NodeId id) {
    const NodeId input = graph_[id].inputs[0];
    Facts& facts = facts_[id];
    Placed& placed = result_.nodes[id];
    if (needs_[id].memory) add_home(id);
    for (Place& place : facts.places) {
      std::vector<Place> earlier = places_before(id, place);
      if (earlier.empty()) placed.writes.push_back(std::move(place));
      std::ranges::move(earlier, std::back_inserter(facts_[input].places));
    }
    facts_[input].wide |= facts.wide;
    const bool reads_home = placed.home && graph_[id].as<ir::Reshape>() != nullptr;
    facts_[input].computed |= !placed.writes.empty() && !reads_home;
    if (placed.home) return;
    facts_[input].addressed |= facts.addressed;
    facts_[input].computed |= facts.computed;
  }

  void share_among_parts(NodeId id) {
    const int axis = graph_[id].as<ir::Concat>()->axis;
    Dim start = 0;
    for (const NodeId part : graph_[id].inputs) {
      const Dim& extent = graph_[part].type.shape[axis];
      for (Place place : facts_[id].places) {
        Affine& index = place.access.index;
        index.offset = index.offset + start * index.strides[axis];
        if (extent == 1) index.strides[axis] = 0;
        facts_[part].places.push_back(std::move(place));
      }
      start = start + extent;
    }
  }

  void visit_anchor(NodeId id) {
    const ir::Node& node = graph_[id];
    for (int operand = 0; operand < node.inputs.size(); ++operand) {
      const NodeId input = node.inputs[operand];
      if (needs_[input].rows && needs_rows(graph_, rules_, id, operand)) continue;
      Facts& facts = facts_[input];
      (rules_.computes_operand(graph_, id, operand) ? facts.computed : facts.addressed) = true;
      // Masked scores lie far outside the range of 16 bits. A spelled-out softmax takes their peak.
      const auto* reduce = node.as<ir::Reduce>();
      facts.wide |= has_wide_operands(graph_, rules_, id) || node.as<ir::Softmax>() != nullptr ||
                    (reduce != nullptr && reduce->combine == ir::Combine::max) ||
                    (node.as<ir::Attention>() != nullptr && operand == 3);
    }
  }

  const ir::Graph& graph_;
  const FusionRules& rules_;
  const std::vector<NodeId>& owners_;
  const std::vector<Needs>& needs_;
  std::vector<Facts> facts_;
  Placement result_;
};

}  // namespace

bool has_wide_operands(const ir::Graph& graph, const FusionRules& rules, NodeId anchor) {
  return is_half(rules.activation_type) && graph[anchor].type.element == DataType::float32 &&
         is_wide(graph, anchor);
}

bool needs_rows(const ir::Graph& graph, const FusionRules& rules, NodeId anchor, int operand) {
  const ir::Node& node = graph[anchor];
  const bool is_product = node.as<ir::MatMul>() != nullptr || node.as<ir::Conv>() != nullptr;
  const int count = node.as<ir::Attention>() != nullptr ? 3 : static_cast<int>(is_product);
  return rules.row_alignment > 0 && operand < count && !has_wide_operands(graph, rules, anchor) &&
         !rules.computes_operand(graph, anchor, operand);
}

Placement place(const ir::Graph& graph, const FusionRules& rules, const std::vector<NodeId>& owners,
                const std::vector<Needs>& needs) {
  return Placer(graph, rules, owners, needs).run();
}

}  // namespace stoker::program
