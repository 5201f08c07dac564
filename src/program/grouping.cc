#include "program/grouping.h"

#include <algorithm>

#include "passes/rewrite.h"

namespace stoker::program {
namespace {

/// Keeps a kernel's source, and the time to compile it, bounded.
constexpr int kLargestEpilogue = 48;

/// Orders anchors so that each comes after all that it reads. Depth goes first, so the sum of a
/// long branch and a short one joins the long one, and the short one can run beside it.
struct Rank {
  int depth = 0;
  ir::NodeId anchor = -1;
  auto operator<=>(const Rank&) const = default;
};

/// Whether it converts its first operand, or scales or shifts that by a constant.
bool is_adjustment(const ir::Graph& graph, const ir::Node& node) {
  using enum ir::Function;
  const auto* map = node.as<ir::Map>();
  if (map == nullptr) return node.as<ir::Cast>() != nullptr;
  return (map->function == mul || map->function == add || map->function == sub) &&
         passes::is_stored(graph, node.inputs[1]);
}

/// Takes out of the epilogues what only dequantises a value for elementwise work elsewhere. That
/// work then reads the 8 bits, and no wider copy is stored.
void release_dequantization(const ir::Graph& graph, std::vector<ir::NodeId>& owners) {
  std::vector<bool> dequantizes(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    if (!is_float(node.type.element) || !is_adjustment(graph, node)) continue;
    dequantizes[id] = dequantizes[node.inputs[0]] || is_8_bit(graph[node.inputs[0]].type.element);
  }
  const passes::Users users(graph);
  for (ir::NodeId id = graph.size(); id-- > 0;) {
    const auto works_elsewhere = [&](ir::NodeId user) {
      return owners[user] != owners[id] && passes::is_elementwise(graph[user]);
    };
    if (dequantizes[id] && !users.is_output(id) &&
        std::ranges::all_of(users.of(id), works_elsewhere)) {
      owners[id] = -1;
    }
  }
}

}  // namespace

bool is_anchor(const ir::Op& op) {
  return std::visit(
             []<class T>(const T&) {
               using namespace ir;  // NOLINT(google-build-using-namespace)
               return !std::disjunction_v<std::is_same<T, Input>, std::is_same<T, Constant>,
                                          std::is_same<T, Iota>, std::is_same<T, DimValue>,
                                          std::is_same<T, Map>, std::is_same<T, Cast>,
                                          std::is_same<T, Gather>, std::is_same<T, Concat>>;
             },
             op) &&
         !ir::is_view(op);
}

std::vector<ir::NodeId> group_epilogues(const ir::Graph& graph) {
  std::vector<ir::NodeId> owners(graph.size(), -1);
  std::vector<Rank> latest(graph.size());
  std::vector<int> sizes(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    for (const ir::NodeId input : node.inputs) latest[id] = std::max(latest[id], latest[input]);
    if (is_anchor(node.op)) {
      latest[id] = {latest[id].depth + 1, id};
      owners[id] = id;
      continue;
    }
    const ir::NodeId anchor = latest[id].anchor;
    if (anchor < 0 || (node.as<ir::Map>() == nullptr && node.as<ir::Cast>() == nullptr)) continue;
    const bool in_place = std::ranges::all_of(node.inputs, [&](ir::NodeId input) {
      return owners[input] == anchor || latest[input] < latest[id];
    });
    if (in_place && ++sizes[anchor] <= kLargestEpilogue) owners[id] = anchor;
  }
  release_dequantization(graph, owners);
  return owners;
}

}  // namespace stoker::program
