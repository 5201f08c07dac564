#include "engine/context_state.h"

#include "base/error.h"
#include "cuda/backend.h"
#include "engine/tensors.h"

namespace stoker {
namespace {

/// One call's work on a stream, ordered after the context's earlier work.
class Turn {
 public:
  Turn(program::Workspace& workspace, Stream stream) : workspace_(workspace), stream_(stream) {
    workspace.enter(stream);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { workspace_.leave(stream_); }

 private:
  program::Workspace& workspace_;
  Stream stream_;
};

std::span<std::byte> row_of(const Tensor& tensor, int64_t row, int64_t rows) {
  const size_t bytes = tensor.bytes() / rows;
  return {static_cast<std::byte*>(tensor.data()) + row * bytes, bytes};
}

bool overlaps(std::span<const std::byte> bytes, std::span<const Tensor> tensors) {
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    const auto other = reinterpret_cast<uintptr_t>(tensor.data());
    return other < start + bytes.size() && start < other + tensor.bytes();
  });
}

Tensor flat_view(const Tensor& tensor) {
  return {tensor.type(), {static_cast<int64_t>(tensor.count())}, tensor.data(), tensor.capacity()};
}

}  // namespace

Context::State::State(std::shared_ptr<const Engine::State> engine)
    : engine_(std::move(engine)),
      input_staging_(engine_->inputs.size()),
      output_staging_(engine_->outputs.size()),
      workspace_(engine_->runnable_backend().make_workspace()),
      plans_(*engine_, *workspace_),
      input_ports_(engine_->inputs.size()),
      output_ports_(engine_->outputs.size()) {
  if (engine_->pieces) runner_.emplace(*engine_, *workspace_, pool_);
}

size_t Context::State::scratch_bytes() const {
  if (runner_) return runner_->scratch_bytes();
  return plans_.latest() == nullptr ? 0 : plans_.latest()->plan->arena_bytes();
}

void Context::State::check_address(std::string_view role, std::string_view name,
                                   const void* address, size_t bytes) const {
  if (bytes == 0) return;
  if (address == nullptr) fail("{} '{}' has {} bytes, but its address is null.", role, name, bytes);
  if (engine_->device.is_cpu() && cuda::device_of(address)) {
    fail("{} '{}' is in GPU memory, but the engine runs on the CPU.", role, name);
  }
}

bool Context::State::is_usable(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) % program::kPortAlignment == 0 &&
         engine_->device.backend->can_address(address);
}

const engine::Binding& Context::State::prepare(std::span<const Tensor> inputs,
                                               size_t output_count) {
  if (inputs.size() != input_ports_.size() || output_count != output_ports_.size()) {
    fail("The model has {} inputs and {} outputs, but {} and {} were given.", input_ports_.size(),
         output_ports_.size(), inputs.size(), output_count);
  }
  workspace_->check_status();
  for (size_t i = 0; i < inputs.size(); ++i) {
    engine::check_type("Input", engine_->inputs[i], inputs[i]);
    check_address("Input", engine_->inputs[i].name, inputs[i].data(), inputs[i].bytes());
  }
  return plans_.find(inputs);
}

void Context::State::shape_outputs(std::span<Tensor> outputs, std::span<const Shape> shapes,
                                   NewOutputs place) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    const TensorInfo& port = engine_->outputs[i];
    engine::check_type("Output", port, outputs[i]);
    const size_t bytes = engine::byte_count(port.type, shapes[i]);
    check_address("Output", port.name, outputs[i].data(), bytes);
    if (outputs[i].capacity() < bytes) {
      fail("Output '{}' is {} and needs {} bytes, but its memory has {}.", port.name,
           to_string(shapes[i]), bytes, outputs[i].capacity());
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) {
      outputs[i].resize(shapes[i]);
    } else if (place == NewOutputs::on_host) {
      outputs[i] = engine::host_tensor(engine_->outputs[i].type, shapes[i]);
    } else {
      outputs[i] = engine_->allocate(engine_->outputs[i].type, shapes[i]);
    }
  }
}

template <class Launch>
void Context::State::for_each_row(int64_t rows, std::span<const Tensor> inputs,
                                  std::span<const Tensor> outputs, Stream stream, Launch launch) {
  const program::Backend& backend = *engine_->device.backend;
  const Turn turn(*workspace_, stream);
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::span<std::byte> given = row_of(inputs[i], row, rows);
      input_ports_[i] = given.data();
      if (given.empty() || is_usable(given.data())) continue;
      void* const staged = input_staging_[i].reserve(backend, given.size());
      workspace_->copy(staged, given.data(), given.size(), stream);
      input_ports_[i] = staged;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      // Steps may read an input, or an output, after they have begun to write another.
      const std::span<std::byte> given = row_of(outputs[i], row, rows);
      const bool in_place = given.empty() || (is_usable(given.data()) && !overlaps(given, inputs) &&
                                              !overlaps(given, outputs.first(i)));
      output_ports_[i] =
          in_place ? given.data() : output_staging_[i].reserve(backend, given.size());
    }
    launch(program::Ports{input_ports_, output_ports_});
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::span<std::byte> given = row_of(outputs[i], row, rows);
      if (output_ports_[i] == given.data()) continue;
      workspace_->copy(given.data(), output_ports_[i], given.size(), stream);
    }
  }
}

void Context::State::perform(const engine::Problem& problem, std::span<const Tensor> inputs,
                             std::span<Tensor> outputs, Stream stream, NewOutputs place,
                             std::vector<StepInfo>* steps) {
  const Turn turn(*workspace_, stream);
  const engine::Pieces& pieces = engine_->pieces->for_sizes(problem.sizes);
  runner_->begin(pieces, stream, steps);
  std::vector<flow::Array> arrays;
  for (const Tensor& input : inputs) {
    // A result may be an input itself, so no output may be written over one.
    const bool in_place = is_usable(input.data()) && !overlaps(row_of(input, 0, 1), outputs);
    const std::shared_ptr<void> memory =
        in_place ? std::shared_ptr<void>(engine_, input.data()) : runner_->allocate(input.bytes());
    if (!in_place) runner_->copy(memory.get(), input.data(), input.bytes());
    arrays.push_back({memory, input.shape(), input.bytes()});
  }
  const std::vector<flow::Array> results =
      flow::perform(pieces.graph(), pieces.script(), problem.sizes, arrays, *runner_);
  std::vector<Shape> shapes;
  for (const flow::Array& result : results) shapes.push_back(result.shape);
  shape_outputs(outputs, shapes, place);
  for (size_t i = 0; i < results.size(); ++i) {
    runner_->copy(outputs[i].data(), results[i].memory.get(), results[i].bytes);
  }
}

void Context::State::enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                             Stream stream, NewOutputs place) {
  const engine::Binding& binding = prepare(inputs, outputs.size());
  if (runner_) return perform(binding.problem, inputs, outputs, stream, place, nullptr);
  shape_outputs(outputs, binding.problem.output_shapes, place);
  for_each_row(binding.problem.rows, inputs, outputs, stream,
               [&](const program::Ports& ports) { binding.plan->run(ports, stream); });
}

std::vector<StepInfo> Context::State::profile(std::span<const Tensor> inputs,
                                              std::span<Tensor> outputs) {
  const engine::Binding& binding = prepare(inputs, outputs.size());
  Stream const stream = workspace_->stream();
  std::vector<StepInfo> steps;
  if (runner_) {
    perform(binding.problem, inputs, outputs, stream, NewOutputs::on_device, &steps);
    wait(stream);
    return steps;
  }
  shape_outputs(outputs, binding.problem.output_shapes, NewOutputs::on_device);
  steps = engine_->steps(binding.problem, *binding.executable);
  for_each_row(binding.problem.rows, inputs, outputs, stream, [&](const program::Ports& ports) {
    const std::vector<double> seconds = binding.plan->profile(ports, stream);
    for (size_t i = 0; i < steps.size(); ++i) steps[i].seconds += seconds[i];
  });
  wait(stream);
  return steps;
}

void Context::State::copy(const Tensor& from, Tensor& to, Stream stream) {
  if (!from) fail("The tensor to copy holds nothing yet.");
  if (!to) to = engine_->allocate(from.type(), from.shape());
  to.resize(from.shape());
  check_address("Tensor", "from", from.data(), from.bytes());
  check_address("Tensor", "to", to.data(), to.bytes());
  if (from.count() == 0) return;

  const Turn turn(*workspace_, stream);
  if (from.type() == to.type()) return workspace_->copy(to.data(), from.data(), to.bytes(), stream);
  const std::pair types(from.type(), to.type());
  if (!converters_.contains(types)) {
    converters_.emplace(types, engine_->converter(from.type(), to.type()).context());
  }
  const Tensor input = flat_view(from);
  Tensor output = flat_view(to);
  converters_.at(types).enqueue({&input, 1}, {&output, 1}, stream);
}

void Context::State::wait(Stream stream) {
  workspace_->wait(stream);
  workspace_->check_status();
}

}  // namespace stoker
