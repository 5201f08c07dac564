// Scripts on the reference evaluator.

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

class Reference final : public Machine {
 public:
  explicit Reference(const Script& script) : script_(script) {}

  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_bytes(bytes); }

  void copy(void* to, const void* from, size_t bytes) override {
    std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
  }

  int64_t read(const void* address) override { return *static_cast<const int64_t*>(address); }

  void run(int piece, const ir::Sizes& sizes, std::span<const Array> inputs,
           std::span<const Array> outputs) override {
    const ir::Graph& graph = script_.pieces[piece].graph;
    const auto results =
        reference::evaluate(graph, as_literals(graph, graph.inputs, inputs), sizes);
    for (size_t i = 0; i < results.size(); ++i) {
      copy(outputs[i].memory.get(), results[i].bytes.data.get(), outputs[i].bytes);
    }
  }

 private:
  const Script& script_;
};

}  // namespace

std::vector<ir::Literal> evaluate(const ir::Graph& graph, std::span<const ir::Literal> inputs) {
  if (!has_control(graph)) return reference::evaluate(graph, inputs);
  std::vector<Array> arrays;
  for (const ir::Literal& input : inputs) {
    // Nothing writes to an input.
    arrays.push_back(
        {std::const_pointer_cast<std::byte>(input.bytes.data), input.shape, input.bytes.size});
  }
  const Script script = write_script(graph);
  Reference machine(script);
  return as_literals(
      graph, graph.outputs,
      perform(graph, script, reference::bind_inputs(graph, inputs), arrays, machine));
}

}  // namespace stoker::flow
