#include "base/error.h"
#include "engine/context_state.h"

namespace stoker {
namespace {

using enum Context::State::NewOutputs;

/// cudaStreamPerThread. It waits for the default stream, so a run sees what cudaMemcpy wrote just
/// before, and yet threads don't wait for each other.
const auto kThreadStream = reinterpret_cast<Stream>(2);

}  // namespace

Context::Context(std::unique_ptr<State> state) : state_(std::move(state)) {}
Context::Context(Context&& other) noexcept = default;
Context& Context::operator=(Context&& other) noexcept = default;
Context::~Context() = default;

Context::State& Context::state() const {
  if (state_ == nullptr) fail("This Context has been moved from.");
  return *state_;
}

NamedTensors Context::run(const NamedTensors& inputs) {
  const std::lock_guard lock(state().mutex);
  const Engine::State& engine = state_->engine();
  std::vector<Tensor> outputs(engine.outputs.size());
  state_->enqueue(engine::in_input_order(engine.recipe.model, inputs), outputs, kThreadStream,
                  on_host);
  state_->wait(kThreadStream);
  NamedTensors named;
  for (Tensor& output : outputs) named.add(engine.outputs[named.size()].name, std::move(output));
  return named;
}

void Context::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::lock_guard lock(state().mutex);
  state_->enqueue(inputs, outputs, kThreadStream, on_device);
  state_->wait(kThreadStream);
}

void Context::enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream stream) {
  const std::lock_guard lock(state().mutex);
  state_->enqueue(inputs, outputs, stream, on_device);
}

void Context::copy(const Tensor& from, Tensor& to, Stream stream) {
  const std::lock_guard lock(state().mutex);
  state_->copy(from, to, stream);
}

void Context::wait(Stream stream) {
  const std::lock_guard lock(state().mutex);
  state_->wait(stream);
}

Stream Context::stream() { return state().workspace().stream(); }

void Context::prepare(std::span<const Shape> inputs) {
  const std::lock_guard lock(state().mutex);
  state_->plans().find(inputs);
}

size_t Context::scratch_bytes() const {
  const std::lock_guard lock(state().mutex);
  return state_->scratch_bytes();
}

std::vector<double> Context::time(int count, const std::function<void()>& work) {
  const std::lock_guard lock(state().mutex);
  if (count < 1) fail("The number of runs to time can't be {}.", count);
  std::vector<double> seconds = state_->workspace().time(count, work);
  state_->wait(stream());
  return seconds;
}

std::vector<StepInfo> Context::profile(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::lock_guard lock(state().mutex);
  return state_->profile(inputs, outputs);
}

}  // namespace stoker
