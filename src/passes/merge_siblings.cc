#include <algorithm>
#include <map>
#include <set>

#include "base/mix.h"
#include "ir/attributes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Slices of this many channels keep 16-byte alignment in 16-bit floats.
constexpr int64_t kAlignment = 8;
/// Bounds the search for a layer's siblings, and the size of their merged result.
constexpr size_t kMostSiblings = 16;

/// A product or convolution with constant weights, and the work on each channel that follows it.
struct Layer {
  NodeId anchor;
  /// The constant that is added first.
  std::optional<NodeId> bias;
  /// Maps, each of the one before and of constants.
  std::vector<NodeId> activation;
  NodeId result;
};

/// Whether a stored value is the same along every axis but the last.
bool is_channel_constant(const Graph& graph, NodeId id) {
  if (graph[id].as<Broadcast>() != nullptr) id = graph[id].inputs[0];
  const Shape& shape = graph[id].type.shape;
  return is_stored(graph, id) && is_static(shape) && product(shape) == shape.back();
}

bool works_per_channel(const Graph& graph, NodeId id, NodeId x) {
  const Node& node = graph[id];
  return node.as<Map>() != nullptr && node.inputs[0] == x &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](NodeId operand) { return is_channel_constant(graph, operand); });
}

std::optional<Layer> find_layer(const Graph& graph, const Users& users, NodeId id) {
  const Node& node = graph[id];
  const auto* conv = node.as<Conv>();
  if (conv != nullptr ? conv->groups != 1 : node.as<MatMul>() == nullptr) return std::nullopt;
  const Type& weights = graph[node.inputs[1]].type;
  if (!is_stored(graph, node.inputs[1]) || !is_static(weights.shape) ||
      (conv == nullptr && weights.rank() != 2) ||
      !node.type.shape.back().is_multiple_of(kAlignment)) {
    return std::nullopt;
  }

  Layer layer{.anchor = id, .result = id};
  while (const std::optional<NodeId> next = users.only(layer.result)) {
    if (!works_per_channel(graph, *next, layer.result)) break;
    if (layer.result == id && applies(graph[*next], Function::add)) {
      layer.bias = graph[*next].inputs[1];
    } else {
      layer.activation.push_back(*next);
    }
    layer.result = *next;
  }

  // Alone, the layer could do more elementwise work, or write straight to where it is needed.
  const std::vector<NodeId>& readers = users.of(layer.result);
  const bool is_better_alone =
      users.is_output(layer.result) ||
      std::ranges::all_of(readers, [&](NodeId user) { return is_elementwise(graph[user]); }) ||
      std::ranges::any_of(readers, [&](NodeId user) { return graph[user].as<Concat>(); });
  return is_better_alone ? std::nullopt : std::optional(layer);
}

bool are_alike(const Graph& graph, const Layer& a, const Layer& b) {
  const auto same_op = [&](NodeId x, NodeId y) { return graph[x].op == graph[y].op; };
  return same_op(a.anchor, b.anchor) && std::ranges::equal(a.activation, b.activation, same_op);
}

using Siblings = std::vector<Layer>;

std::vector<Siblings> find_siblings(const Graph& graph) {
  const Users users(graph);
  std::vector<Siblings> groups;
  std::map<std::pair<NodeId, size_t>, size_t> open_group;  // By input and by kind of layer.
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::optional<Layer> layer = find_layer(graph, users, id);
    if (!layer) continue;
    size_t kind = hash(graph[id].op);
    for (const NodeId step : layer->activation) kind = mix(kind, hash(graph[step].op));
    size_t& index =
        open_group.try_emplace({graph[id].inputs[0], kind}, groups.size()).first->second;
    if (index == groups.size() || groups[index].size() == kMostSiblings ||
        !are_alike(graph, groups[index][0], *layer)) {
      index = groups.size();
      groups.emplace_back();
    }
    groups[index].push_back(*layer);
  }
  std::erase_if(groups, [](const Siblings& group) { return group.size() < 2; });
  return groups;
}

Value merge(const Graph& graph, const Siblings& layers, Value x) {
  Builder& builder = x.builder();
  const auto joined = [&](int axis, const std::function<Value(const Layer&)>& part_of) {
    std::vector<Value> parts;
    for (const Layer& layer : layers) parts.push_back(part_of(layer));
    return concat(parts, axis);
  };
  const auto channels = [&](const Layer& layer, std::optional<NodeId> id) {
    const Value values = id ? unbroadcast(copy_stored(builder, graph, *id))
                            : scalar(builder, graph[layer.anchor].type.element, 0);
    return broadcast(reshape(values, {product(values.shape())}),
                     {graph[layer.anchor].type.shape.back()});
  };
  const auto attribute = [&](const std::function<NodeId(const Layer&)>& node_of) {
    std::set<int> origins;
    for (const Layer& layer : layers) {
      origins.insert(graph[node_of(layer)].origins.begin(), graph[node_of(layer)].origins.end());
    }
    builder.set_origins({origins.begin(), origins.end()});
  };

  const Node& first = graph[layers[0].anchor];
  const Value weights = joined(first.as<Conv>() != nullptr ? 0 : 1, [&](const Layer& layer) {
    return copy_stored(builder, graph, graph[layer.anchor].inputs[1]);
  });
  attribute([](const Layer& layer) { return layer.anchor; });
  Value y = builder.add(first.op, {x, weights});
  attribute([](const Layer& layer) { return layer.result; });
  y = y + joined(0, [&](const Layer& layer) { return channels(layer, layer.bias); });
  for (size_t step = 0; step < layers[0].activation.size(); ++step) {
    const Node& model = graph[layers[0].activation[step]];
    std::vector<Value> operands = {y};
    for (size_t i = 1; i < model.inputs.size(); ++i) {
      Value values = joined(0, [&](const Layer& layer) {
        return channels(layer, graph[layer.activation[step]].inputs[i]);
      });
      if (uniform(values)) values = slice(values, 0, 0, 1);
      operands.push_back(broadcast(values, y.shape()));
    }
    y = builder.add(model.op, operands);
  }
  return y;
}

}  // namespace

Graph merge_siblings(const Graph& graph) {
  struct Share {
    size_t group;
    Dim start;
  };
  const std::vector<Siblings> groups = find_siblings(graph);
  std::map<NodeId, size_t> first_anchors;
  std::map<NodeId, Share> results;
  for (size_t group = 0; group < groups.size(); ++group) {
    first_anchors[groups[group][0].anchor] = group;
    Dim start = 0;
    for (const Layer& layer : groups[group]) {
      results[layer.result] = {group, start};
      start = start + graph[layer.result].type.shape.back();
    }
  }

  std::vector<Value> merged(groups.size());
  return rewrite(graph, [&](const Site& site) -> Value {
    const auto first = first_anchors.find(site.id);
    if (first != first_anchors.end()) {
      merged[first->second] =
          merge(graph, groups[first->second], site.earlier[graph[site.id].inputs[0]]);
    }
    const auto share = results.find(site.id);
    if (share == results.end() || !merged[share->second.group]) return {};
    return slice(merged[share->second.group], -1, share->second.start, site.value.dim(-1));
  });
}

}  // namespace stoker::passes
