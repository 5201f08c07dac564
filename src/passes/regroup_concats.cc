#include <map>

#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Whether a node only serves as a part of a Concat like itself.
bool is_inner(const Site& site, NodeId id) {
  const std::optional<NodeId> user = site.users.only(id);
  return user && site.source[*user].as<Concat>() != nullptr &&
         site.source[*user].op == site.source[id].op;
}

std::vector<Value> flat_parts(const Site& site) {
  std::vector<Value> parts;
  for (std::vector<NodeId> pending = {site.id}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    const std::vector<NodeId>& inputs = site.source[id].inputs;
    if (id == site.id || is_inner(site, id)) {
      pending.insert(pending.end(), inputs.rbegin(), inputs.rend());
    } else {
      parts.push_back(site.earlier[id]);
    }
  }
  return parts;
}

/// The Concats so far, as a tree of their parts from first to last.
class Prefixes {
 public:
  /// Joins `parts`, starting from the longest run of them that has been joined before.
  Value join(std::vector<Value> parts, int axis) {
    size_t place = step(kRoot, axis);
    Value head = parts[0];
    size_t covered = 1;
    for (size_t i = 0; i < parts.size(); ++i) {
      place = step(place, parts[i].id());
      if (!joined_[place]) continue;
      head = joined_[place];
      covered = i + 1;
    }
    parts.erase(parts.begin() + 1, parts.begin() + static_cast<ptrdiff_t>(covered));
    parts[0] = head;
    return joined_[place] = concat(parts, axis);
  }

 private:
  static constexpr size_t kRoot = 0;

  size_t step(size_t from, int key) {
    const auto [edge, is_new] = edges_.try_emplace({from, key}, joined_.size());
    if (is_new) joined_.emplace_back();
    return edge->second;
  }

  std::map<std::pair<size_t, int>, size_t> edges_;
  std::vector<Value> joined_ = {Value()};
};

}  // namespace

Graph regroup_concats(const Graph& graph) {
  Prefixes prefixes;
  return rewrite(graph, [&](const Site& site) {
    const auto* op = graph[site.id].as<Concat>();
    if (op == nullptr || is_inner(site, site.id)) return Value();
    return prefixes.join(flat_parts(site), op->axis);
  });
}

}  // namespace stoker::passes
