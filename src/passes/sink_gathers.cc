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
  if (rows.positions.dim(0) != rows.count()) return {};
  const std::vector<int64_t> forth = builder.literal(rows.positions)->integers();
  std::vector<int64_t> back(forth.size(), -1);
  for (int64_t i = 0; i < std::ssize(forth); ++i) {
    if (forth[i] < 0 || forth[i] >= std::ssize(back) || back[forth[i]] >= 0) return {};
    back[forth[i]] = i;
  }
  return constant(builder, Literal::from_integers(DataType::int64, {std::ssize(back)}, back));
}

bool reads_one_row(Value x) {
  return adjusts_rows(x) ||
         (x.as<MatMul>() != nullptr && x.operand(1).rank() == 2 && is_stored(x.operand(1)));
}

/// `x` as [batch, rows, length]. A product that gives it is redone in that shape, so that no
/// Reshape parts it from what follows.
Value as_rows(const Site& site, Value x, const GatheredRows& like, int depth = 0) {
  constexpr int kMostDepth = 4;
  const Shape shape = {like.batch, like.count(), x.dim(-1)};
  if (x.shape() == shape || depth == kMostDepth || !site.is_exclusive(x) || !reads_one_row(x)) {
    return reshape(x, shape);
  }
  const Value input =
      as_rows(site, x.operand(0), like, x.as<MatMul>() != nullptr ? kMostDepth : depth + 1);
  x.builder().set_origins(x.node().origins);
  return redo_on(input, x);
}

Value sink(const Site& site) {
  const Value x = site.value;
  const bool reads_one = reads_one_row(x);
  if (!reads_one && !is_elementwise(x.node())) return {};
  const Value leader = reads_one ? x.operand(0) : latest_operand(x);
  std::optional<GatheredRows> rows = leader ? GatheredRows::of(leader) : std::nullopt;
  const Value back = rows && !is_stored(rows->source) ? inverse_positions(*rows) : Value();
  if (!back || !x.dim(-1).is_constant() || x.dim(-1) == 0) return {};
  if (reads_one) {
    rows->source = redo_on(rows->source, x);
    return rows->value();
  }

  std::vector<Value> operands = operands_of(x);
  if (std::ranges::any_of(operands, &Value::as<Broadcast>)) return {};
  for (Value& operand : operands) {
    operand = operand == leader ? as_rows(site, rows->source, *rows)
                                : GatheredRows{operand, rows->batch, back}.value();
  }
  x.builder().set_origins(x.node().origins);
  rows->source = x.builder().add(x.node().op, operands);
  return rows->value();
}

/// Two Gathers that have met, as one.
Value join(Value x) {
  const Value data = x.operand(0);
  const std::optional<GatheredRows> inner = GatheredRows::of(data);
  const bool joins = inner && data.rank() == 3 && data.dim(0) == inner->batch &&
                     x.as<Gather>()->axis == 1 && x.builder().is_constant(x.operand(1));
  return joins ? GatheredRows{data, inner->batch, x.operand(1)}.value() : Value();
}

}  // namespace

Graph sink_gathers(const Graph& graph) {
  const std::vector<bool> needed = needs_order(graph);
  return rewrite(graph, [&](const Site& site) {
    if (site.value.as<Gather>() != nullptr) return join(site.value);
    const Value sunk = needed[site.id] ? Value() : sink(site);
    return sunk ? reshape(sunk, site.value.shape()) : Value();
  });
}

}  // namespace stoker::passes
