#include "builder/rebuild.h"

#include "base/error.h"
#include "ir/attributes.h"
#include "ir/shape_rules.h"

namespace stoker::ir {
namespace {

Graph copy_graph(const Graph& source, const std::function<void(Dim&)>& change_dim,
                 const Replace& replace) {
  Graph outline{
      .symbols = source.symbols, .conditions = source.conditions, .origins = source.origins};
  for (Condition& condition : outline.conditions) {
    change_dim(condition.left);
    change_dim(condition.right);
  }
  Builder builder(outline);
  for (const Port& port : source.inputs) {
    Type type = source[port.node].type;
    for (Dim& dim : type.shape) change_dim(dim);
    builder.input(port.name, type.element, type.shape);
  }

  std::vector<Value> values;
  for (NodeId id = 0; id < source.size(); ++id) {
    Op op = source[id].op;
    for_each_dim(op, change_dim);
    std::vector<Value> operands;
    for (const NodeId operand : source[id].inputs) operands.push_back(values[operand]);
    builder.set_origins(source[id].origins);
    const Value copy = builder.add(std::move(op), operands);
    values.push_back(replace(id, copy));
    if (values.back().node().type != copy.node().type) {
      fail("internal error: a rewrite turned {} into {}", text(copy.node().type),
           text(values.back().node().type));
    }
  }
  for (const Port& port : source.outputs) builder.output(port.name, values[port.node]);
  return builder.finish();
}

}  // namespace

Graph rebuild(const Graph& source, const Replace& replace) {
  return copy_graph(source, [](Dim& /*dim*/) {}, replace);
}

Graph substitute(const Graph& source, std::span<const Dim> values) {
  return copy_graph(
      source, [&](Dim& dim) { dim = dim.substitute(values); },
      [](NodeId /*id*/, Value copy) { return copy; });
}

}  // namespace stoker::ir
