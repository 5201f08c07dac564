// Scripts on host tensors.

#include "reference/evaluate.h"

#include <algorithm>

#include "flow/perform.h"

namespace stoker::flow {
namespace {

std::vector<ir::Literal> as_literals(const ir::Graph& graph, std::span<const ir::Port> ports,
                                     std::span<const Array> arrays) {
  std::vector<ir::Literal> literals;
  for (const Array& array : arrays) {
    const DataType type = graph[ports[literals.size()].node].type.element;
    literals.push_back(
        {type, array.shape, {std::static_pointer_cast<std::byte>(array.memory), array.bytes}});
  }
  return literals;
}

class Host final : public Machine {
 public:
  Host(const Script& script, const EvaluatePiece& each) : script_(script), each_(each) {}

  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_bytes(bytes); }

  void copy(void* to, const void* from, size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  int64_t read(const void* address) override { return *static_cast<const int64_t*>(address); }

  void run(int piece, const ir::Sizes& sizes, std::span<const Array> inputs,
           std::span<const Array> outputs) override {
    const ir::Graph& graph = script_.pieces[piece].graph;
    const auto results = each_(piece, sizes, as_literals(graph, graph.inputs, inputs));
    for (size_t i = 0; i < results.size(); ++i) {
      copy(outputs[i].memory.get(), results[i].bytes.data.get(), outputs[i].bytes);
    }
  }

 private:
  const Script& script_;
  const EvaluatePiece& each_;
};

}  // namespace

std::vector<ir::Literal> evaluate(const ir::Graph& graph, const Script& script,
                                  std::span<const ir::Literal> inputs, const EvaluatePiece& each) {
  std::vector<Array> arrays;
  for (const ir::Literal& input : inputs) {
    // Nothing writes to an input.
    arrays.push_back(
        {std::const_pointer_cast<std::byte>(input.bytes.data), input.shape, input.bytes.size});
  }
  Host machine(script, each);
  return as_literals(
      graph, graph.outputs,
      perform(graph, script, reference::bind_inputs(graph, inputs), arrays, machine));
}

std::vector<ir::Literal> evaluate(const ir::Graph& graph, std::span<const ir::Literal> inputs) {
  if (!has_control(graph)) return reference::evaluate(graph, inputs);
  const Script script = write_script(graph);
  return evaluate(graph, script, inputs, [&](int piece, const ir::Sizes& sizes, const auto& given) {
    return reference::evaluate(script.pieces[piece].graph, given, sizes);
  });
}

}  // namespace stoker::flow
