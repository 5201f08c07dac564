#include <algorithm>

#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// Each repeat becomes a store of its own.
constexpr int64_t kMostRepeats = 4;

/// How many times in a row a Gather takes each element of its axis, or 0 if it does anything else.
int64_t repeats_of(Value x) {
  const auto* op = x.as<Gather>();
  if (op == nullptr || op->axis + 1 >= x.operand(0).rank()) return 0;
  const Value indices = x.operand(1);
  const Dim& extent = x.operand(0).dim(op->axis);
  if (indices.rank() != 1 || !extent.is_constant() || extent == 0 ||
      !x.builder().is_constant(indices) || indices.dim(0).value() > kMostRepeats * extent.value()) {
    return 0;
  }
  const std::vector<int64_t> taken = x.builder().literal(indices)->integers();
  const int64_t repeats = std::ssize(taken) / extent.value();
  if (repeats * extent.value() != std::ssize(taken)) return 0;
  for (int64_t i = 0; i < std::ssize(taken); ++i) {
    if (taken[i] != i / repeats) return 0;
  }
  return repeats;
}

/// Whether a value must be in memory, perhaps after more Gathers. Otherwise a Gather costs nothing.
bool gets_stored(const Site& site, NodeId id) {
  for (int axes = 0; axes < site.value.rank(); ++axes) {
    const std::optional<NodeId> user = site.users.only(id);
    if (user && site.source[*user].as<Gather>() != nullptr) id = *user;
  }
  return std::ranges::any_of(site.users.of(id), [&](NodeId user) {
    return site.source[user].as<Concat>() != nullptr || site.source[user].as<Conv>() != nullptr;
  });
}

Value repeat(const Site& site) {
  const Value x = site.value;
  const int64_t repeats = repeats_of(x);
  if (repeats < 2 || !gets_stored(site, site.id)) return {};
  const int added = x.as<Gather>()->axis + 1;
  const Value spaced = unsqueeze(x.operand(0), added);
  Shape shape = spaced.shape();
  shape[added] = repeats;
  return reshape(broadcast(spaced, shape), x.shape());
}

}  // namespace

Graph broadcast_repeats(const Graph& graph) { return rewrite(graph, repeat); }

}  // namespace stoker::passes
