#include <algorithm>

#include "passes/rewrites.h"
#include "passes/rows.h"

namespace stoker::passes {
namespace {

bool multiplies_rows(const Graph& graph, const Node& node) {
  return node.as<MatMul>() != nullptr && graph[node.inputs[1]].type.rank() == 2 &&
         is_stored(graph, node.inputs[1]);
}

/// For each node, whether its rows, or what is computed from them alone, must be in order in
/// memory.
std::vector<bool> needs_order(const Graph& graph) {
  std::vector<bool> needed(graph.size());
  for (const Port& port : graph.outputs) needed[port.node] = true;
  for (NodeId id = graph.size(); id-- > 0;) {
    const Node& node = graph[id];
    // These read rows in any order at no cost.
    if (node.as<Gather>() != nullptr || node.as<Normalize>() != nullptr) continue;
    const auto computed = std::ranges::count_if(
        node.inputs, [&](NodeId operand) { return !is_stored(graph, operand); });
    if (is_elementwise(node) && computed > 1) continue;
    for (const NodeId operand : node.inputs) {
      const Shape& from = graph[operand].type.shape;
      const bool keeps_rows = node.as<Reshape>() != nullptr && !from.empty() &&
                              node.type.rank() > 0 && from.back() == node.type.shape.back();
      const bool works_on_rows = keeps_rows || is_elementwise(node) || multiplies_rows(graph, node);
      if (needed[id] || !works_on_rows) needed[operand] = true;
    }
  }
  return needed;
}

/// The positions that put the rows back, if these only reorder them.
Value inverse_positions(const GatheredRows& rows) {
  Builder& builder = rows.source.builder();
  const Shape shape = row_positions(rows.source).shape();
  if (!builder.is_constant(rows.positions) || product(shape) != product(rows.positions.shape())) {
    return {};
  }
  const std::vector<int64_t> forth = builder.literal(rows.positions)->integers();
  std::vector<int64_t> back(forth.size(), -1);
  for (int64_t i = 0; i < std::ssize(forth); ++i) {
    if (forth[i] < 0 || forth[i] >= std::ssize(back) || back[forth[i]] >= 0) return {};
    back[forth[i]] = i;
  }
  return reshape(
      constant(builder, Literal::from_integers(DataType::int64, {std::ssize(back)}, back)), shape);
}

Value sink(const Site& site, bool is_order_needed) {
  const Value x = site.value;
  if (x.as<Gather>() != nullptr) {
    const std::optional<GatheredRows> rows = GatheredRows::of(x);
    return rows && GatheredRows::of(rows->source) ? rows->value() : Value();
  }
  const bool reads_one = adjusts_rows(x) || (x.as<MatMul>() != nullptr &&
                                             multiplies_rows(site.source, site.source[site.id]));
  if (is_order_needed || (!reads_one && !is_elementwise(x.node()))) return {};
  const Value leader = reads_one ? x.operand(0) : latest_operand(x);
  const std::optional<GatheredRows> rows = leader ? GatheredRows::of(leader) : std::nullopt;
  const Value back = rows && !is_stored(rows->source) ? inverse_positions(*rows) : Value();
  if (!back) return {};
  if (reads_one) return GatheredRows{redo_on(rows->source, x), rows->positions}.value();

  std::vector<Value> operands = operands_of(x);
  for (Value& operand : operands) {
    if (unbroadcast(operand) != operand) return {};
    operand = GatheredRows{operand, back}.value();
  }
  return GatheredRows{x.builder().add(x.node().op, operands), rows->positions}.value();
}

}  // namespace

Graph sink_gathers(const Graph& graph) {
  const std::vector<bool> needed = needs_order(graph);
  return rewrite(graph, [&](const Site& site) { return sink(site, needed[site.id]); });
}

}  // namespace stoker::passes
