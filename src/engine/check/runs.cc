#include "engine/check/runs.h"

#include "cpu/backend.h"
#include "ir/bind.h"

namespace stoker::engine {

Literals run_once(const program::Backend& backend, const program::Executable& executable,
                  const ir::Graph& graph, const ir::Sizes& sizes, const Literals& inputs) {
  // The memory comes before the workspace, whose destruction waits for the work on it.
  std::vector<std::shared_ptr<void>> memory;
  std::vector<void*> on_device;
  std::vector<std::byte*> on_host;
  Literals outputs;
  const auto place = [&](size_t bytes) {
    on_device.push_back(memory.emplace_back(backend.allocate(bytes)).get());
  };
  for (const ir::Literal& input : inputs) place(input.bytes.size);
  for (const ir::Port& port : graph.outputs) {
    const auto& [type, shape] = graph[port.node].type;
    const size_t bytes = ir::product(shape).evaluate(sizes) * size_of(type);
    const std::shared_ptr<std::byte> data = allocate_bytes(bytes);
    outputs.push_back({type, ir::evaluate(shape, sizes), {data, bytes}});
    on_host.push_back(data.get());
    place(bytes);
  }
  const std::span from = std::span(on_device).first(inputs.size());
  const std::span to = std::span(on_device).subspan(inputs.size());

  const auto workspace = backend.make_workspace();
  const auto plan = executable.bind(sizes, *workspace);
  Stream stream = workspace->stream();
  workspace->enter(stream);
  for (size_t i = 0; i < inputs.size(); ++i) {
    workspace->copy(from[i], inputs[i].bytes.data.get(), inputs[i].bytes.size, stream);
  }
  plan->run({from, to}, stream);
  for (size_t i = 0; i < outputs.size(); ++i) {
    workspace->copy(on_host[i], to[i], outputs[i].bytes.size, stream);
  }
  workspace->leave(stream);
  workspace->wait(stream);
  try {
    workspace->check_status();
  } catch (const Error& error) {
    throw BadInputs(error.what());
  }
  return outputs;
}

Evaluate plain_evaluation(int threads) {
  const std::shared_ptr<program::Backend> backend = cpu::make_backend(Precision::fp32, threads);
  return [backend](const ir::Graph& graph, const Literals& inputs) {
    const ir::Sizes sizes = sizes_of(graph, inputs);
    return run_once(*backend, *backend->compile(graph, sizes, {}), graph, sizes, inputs);
  };
}

ir::Sizes sizes_of(const ir::Graph& graph, const Literals& inputs) {
  std::vector<std::vector<int64_t>> shapes;
  for (const ir::Literal& input : inputs) shapes.push_back(input.shape);
  return ir::bind_symbols(graph, shapes);
}

}  // namespace stoker::engine
