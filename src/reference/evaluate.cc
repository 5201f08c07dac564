#include "reference/evaluate.h"

#include <numeric>

#include "base/error.h"
#include "ir/bind.h"
#include "reference/apply.h"
#include "reference/primitives.h"

namespace stoker::reference {
namespace {

using ir::Literal;

Literal compute(const ir::Input& op, const Call& /*call*/) {
  fail("input {} has no value", op.index);
}

template <ir::Control Effect>
Literal compute(const Effect& /*op*/, const Call& /*call*/) {
  fail("{} is not computed but carried out", Effect::kName);
}

Literal compute(const ir::Constant& op, const Call& /*call*/) { return op.value; }

Literal compute(const ir::Iota& /*op*/, const Call& call) {
  return call.result([&](void* out) {
    std::iota(static_cast<int64_t*>(out), static_cast<int64_t*>(out) + call.count(), int64_t{0});
  });
}

Literal compute(const ir::DimValue& op, const Call& call) {
  return call.result(
      [&](void* out) { *static_cast<int64_t*>(out) = op.value.evaluate(call.sizes); });
}

Literal compute(const ir::Map& op, const Call& call) {
  std::vector<const void*> operands;
  for (const Literal& operand : call.operands) operands.push_back(operand.bytes.data.get());
  return call.result(
      [&](void* out) { apply(op.function, call.operands[0].type, operands, out, call.count()); });
}

Literal compute(const ir::Cast& op, const Call& call) {
  const Literal& x = call.operands[0];
  return call.result(
      [&](void* out) { convert(x.bytes.data.get(), x.type, out, op.type, call.count()); });
}

}  // namespace

ir::Sizes bind_inputs(const ir::Graph& graph, std::span<const Literal> inputs) {
  std::vector<Extents> shapes;
  for (const Literal& input : inputs) shapes.push_back(input.shape);
  ir::Sizes sizes = ir::bind_symbols(graph, shapes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DataType expected = graph[graph.inputs[i].node].type.element;
    if (inputs[i].type != expected) {
      fail("input '{}' is {}, but the model takes {}", graph.inputs[i].name,
           name_of(inputs[i].type), name_of(expected));
    }
  }
  return sizes;
}

int64_t Call::count() const { return ir::product(ir::to_shape(shape)).value(); }

int64_t count_of(const Extents& shape, size_t begin, size_t end) {
  int64_t count = 1;
  for (size_t axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

Extents dense_strides(const Extents& shape) {
  Extents strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(count_of(shape, axis + 1, shape.size()));
  }
  return strides;
}

bool advance(Extents& index, const Extents& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Literal evaluate(const ir::Op& op, std::span<const Literal> operands, const ir::Type& type,
                 const ir::Sizes& sizes) {
  const Call call{operands, type.element, ir::evaluate(type.shape, sizes), sizes};
  if (call.count() == 0) return call.result([](void*) {});
  return std::visit([&](const auto& primitive) { return compute(primitive, call); }, op);
}

std::vector<Literal> evaluate(const ir::Graph& graph, std::span<const Literal> inputs) {
  return evaluate(graph, inputs, bind_inputs(graph, inputs));
}

std::vector<Literal> evaluate(const ir::Graph& graph, std::span<const Literal> inputs,
                              const ir::Sizes& sizes) {
  std::vector<ir::NodeId> last_use(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    for (const ir::NodeId operand : graph[id].inputs) last_use[operand] = id;
  }
  for (const ir::Port& port : graph.outputs) last_use[port.node] = graph.size();

  std::vector<Literal> values(graph.size());
  for (ir::NodeId id = 0; id < graph.size(); ++id) {
    const ir::Node& node = graph[id];
    std::vector<Literal> operands;
    for (const ir::NodeId operand : node.inputs) operands.push_back(values[operand]);
    const auto* input = node.as<ir::Input>();
    values[id] =
        input != nullptr ? inputs[input->index] : evaluate(node.op, operands, node.type, sizes);
    for (const ir::NodeId operand : node.inputs) {
      if (last_use[operand] == id) values[operand] = {};
    }
  }
  std::vector<Literal> outputs;
  for (const ir::Port& port : graph.outputs) outputs.push_back(values[port.node]);
  return outputs;
}

}  // namespace stoker::reference
