#include "engine/check/engine_checks.h"

#include "engine/check/self_check.h"
#include "engine/tensors.h"
#include "ir/attributes.h"
#include "reference/evaluate.h"

namespace stoker {
namespace engine {
namespace {

Comparison compare(const Engine::State& engine, const program::Executable& executable,
                   const Pins& pins, Evaluate oracle) {
  const auto run_part = [&engine, pins](const ir::Graph& part, const Literals& inputs) {
    const ir::Sizes sizes = sizes_of(part, inputs);
    const std::lock_guard lock(*engine.device.compiling);
    program::Backend& backend = *engine.device.backend;
    const auto compiled = backend.compile(optimized_for(part, pins), sizes, {});
    return run_once(backend, *compiled, part, sizes, inputs);
  };
  return {engine.graph(), engine.recipe.precision, run_part, std::move(oracle), executable};
}

/// Sizes that fill no tile, on the axes that stay open.
ir::Sizes odd_sizes(const Executables::Entry& entry) {
  constexpr int64_t kLargest = 67;
  ir::Sizes sizes = entry.typical;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (entry.pins[i] == kOpen && sizes[i] > 0) sizes[i] = std::min(sizes[i] * 2 / 3 | 1, kLargest);
  }
  return sizes;
}

std::string name_of_check(const Engine::State& engine) {
  std::string name = std::string(name_of(engine.recipe.precision)) + text(engine.graph());
  for (const ir::Node& node : engine.graph().nodes) name += std::to_string(ir::hash(node.op));
  for (const Executables::Entry& entry : engine.executables.built())
    name += text(entry.executable->program()) + ir::text(ir::to_shape(entry.typical));
  return name;
}

}  // namespace

void check_engine(const Engine::State& engine, int threads, const Progress& progress) {
  const std::span entries = engine.executables.built();
  if (engine.pieces || !engine.device.is_present()) return;
  const program::Backend& backend = *engine.device.backend;
  const std::string name = name_of_check(engine);
  if (backend.has_passed(name)) return;

  const Evaluate oracle = plain_evaluation(threads);
  bool passed = true;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (progress) progress("checking", i, entries.size());
    const auto& [pins, typical, executable] = entries[i];
    const Comparison comparison = compare(engine, *executable, pins, oracle);
    passed &= check_build(comparison, backend, typical);
    const ir::Sizes odd = odd_sizes(entries[i]);
    if (i == 0 && odd != typical && is_valid(engine.graph(), odd) && executable->fits(odd)) {
      passed &= check_build(comparison, backend, odd);
    }
  }
  if (passed) backend.record_pass(name);
  if (progress) progress("checking", entries.size(), entries.size());
}

}  // namespace engine

std::optional<Divergence> Engine::first_divergence(const NamedTensors& inputs,
                                                   double tolerance) const {
  using namespace engine;  // NOLINT(google-build-using-namespace)
  if (state_->pieces || state_->runs_by_row) return std::nullopt;
  Literals values;
  for (const Tensor& input : in_input_order(model(), inputs)) {
    check_type("Input", this->inputs()[values.size()], input);
    values.push_back(to_literal(input));
  }
  const ir::Graph& graph = state_->graph();
  const ir::Sizes sizes = sizes_of(graph, values);
  const program::Executable& executable = state_->executables.for_sizes(sizes);
  Pins pins(sizes.size(), kOpen);
  for (const Executables::Entry& entry : state_->executables.built()) {
    if (entry.executable.get() == &executable) pins = entry.pins;
  }
  // The CPU's kernels can't be their own judge, but are a far quicker one for a GPU's.
  const auto by_definition = [](const ir::Graph& part, const Literals& given) {
    return reference::evaluate(part, given);
  };
  const Evaluate oracle = state_->device.is_cpu() ? Evaluate(by_definition) : plain_evaluation(0);
  const Literals outputs = run_once(state_->runnable_backend(), executable, graph, sizes, values);
  return find_divergence(compare(*state_, executable, pins, oracle), values, outputs, tolerance);
}

}  // namespace stoker
