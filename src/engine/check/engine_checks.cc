#include "engine/check/engine_checks.h"

#include "engine/check/self_check.h"
#include "engine/check/stand_in.h"
#include "engine/tensors.h"
#include "ir/attributes.h"
#include "reference/evaluate.h"

namespace stoker {
namespace engine {
namespace {

Comparison compare(const Engine::State& engine, const ir::Graph& graph,
                   const program::Executable& executable, const Pins& pins, Evaluate oracle) {
  const auto run_part = [&engine, pins](const ir::Graph& part, const Literals& inputs) {
    const ir::Sizes sizes = sizes_of(part, inputs);
    const std::lock_guard lock(*engine.device.compiling);
    program::Backend& backend = *engine.device.backend;
    const auto compiled = backend.compile(optimized_for(part, pins), sizes, {});
    return run_once(backend, *compiled, part, sizes, inputs);
  };
  return {graph, engine.recipe.precision, run_part, std::move(oracle), executable};
}

/// The same for the executable that these sizes would run on.
Comparison compare(const Engine::State& engine, const ir::Sizes& sizes, Evaluate oracle) {
  const program::Executable& executable = engine.executables.for_sizes(sizes);
  Pins pins(sizes.size(), kOpen);
  for (const Executables::Entry& entry : engine.executables.built()) {
    if (entry.executable.get() == &executable) pins = entry.pins;
  }
  return compare(engine, engine.graph(), executable, pins, std::move(oracle));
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

Literals input_literals(const Model& model, const NamedTensors& inputs) {
  Literals values;
  for (const Tensor& input : in_input_order(model, inputs)) values.push_back(to_literal(input));
  return values;
}

/// One sample for each row, if all the tensors have as many.
std::vector<Literals> rows_of(const Literals& sample) {
  const auto count = [](const ir::Literal& x) { return x.shape.empty() ? 0 : x.shape[0]; };
  const int64_t rows = count(sample[0]);
  if (std::ranges::count(sample, rows, count) != sample.size()) return {sample};
  std::vector<Literals> each(rows, sample);
  for (int64_t row = 0; row < rows; ++row) {
    for (ir::Literal& x : each[row]) {
      x.bytes = x.bytes.slice(row * x.bytes.size / rows, x.bytes.size / rows);
      x.shape[0] = 1;
    }
  }
  return each;
}

bool check_whole(const Engine::State& engine, std::span<const Literals> samples,
                 const Evaluate& oracle) {
  const program::Backend& backend = *engine.device.backend;
  const std::span entries = engine.executables.built();
  const ir::Sizes sampled = samples.empty() ? ir::Sizes() : sizes_of(engine.graph(), samples[0]);
  bool passed =
      samples.empty() || check_build(compare(engine, sampled, oracle), backend, samples[0]);
  for (size_t i = 0; i < entries.size(); ++i) {
    const auto small = engine.device.is_cpu() ? stand_in_for(engine, entries[i]) : std::nullopt;
    const Executables::Entry& entry = small ? *small : entries[i];
    const auto& [pins, typical, executable] = entry;
    const Comparison comparison = compare(engine, engine.graph(), *executable, pins, oracle);
    if (samples.empty() || sampled != typical) passed &= check_build(comparison, backend, typical);
    const ir::Sizes odd = odd_sizes(entry);
    if (i == 0 && odd != typical && is_valid(engine.graph(), odd) && executable->fits(odd)) {
      passed &= check_build(comparison, backend, odd);
    }
  }
  return passed;
}

/// A piece for the oracle, which can't tell the sizes from its inputs' shapes.
std::optional<ir::Graph> fixed_at(const ir::Graph& piece, const ir::Sizes& sizes) {
  try {
    return passes::specialize(piece, ir::to_shape(sizes));
  } catch (const Error&) {
    return std::nullopt;  // A guessed size may put an index out of range.
  }
}

/// Each on made-up inputs of its own, at the sizes that it was compiled for.
bool check_pieces(const Engine::State& engine, const Evaluate& oracle) {
  const ir::Sizes& typical = engine.ranges.front().opt;
  const Pieces& pieces = engine.pieces->for_sizes(typical);
  bool passed = true;
  for (const auto& [kind, piece, partner] : pieces.script().instructions) {
    if (kind != flow::Instruction::Kind::run) continue;
    const std::optional<ir::Sizes> sizes = pieces.guess(piece, typical);
    const auto fixed = sizes ? fixed_at(pieces.script().pieces[piece].graph, *sizes) : std::nullopt;
    if (!fixed) continue;
    Comparison comparison = compare(engine, *fixed, pieces.executable(piece, *sizes),
                                    Pins(sizes->size(), kOpen), oracle);
    comparison.traces_choices = false;  // Bisecting would slow nearly every detector's build.
    passed &= check_build(comparison, *engine.device.backend, *sizes);
  }
  return passed;
}

}  // namespace

std::vector<Literals> sample_literals(const Recipe& recipe, std::span<const NamedTensors> samples) {
  const ir::Graph& graph = recipe.model.state().graph;
  std::vector<Literals> runs;
  for (const NamedTensors& sample : samples) {
    const Literals whole = input_literals(recipe.model, sample);
    for (const Literals& run : must_run_by_row(recipe) ? rows_of(whole) : std::vector(1, whole)) {
      Pins sizes(graph.symbols.size(), kOpen);
      for (int input = 0; input < run.size(); ++input)
        assign_symbols(graph, input, run[input].shape, sizes);
      runs.push_back(run);
    }
  }
  return runs;
}

void check_engine(const Engine::State& engine, std::span<const Literals> samples, int threads,
                  const Progress& progress) {
  if (!engine.device.is_present()) return;
  const program::Backend& backend = *engine.device.backend;
  const std::string name = name_of_check(engine) + (samples.empty() ? "" : fingerprint(samples[0]));
  if (backend.has_passed(name)) return;

  const Evaluate oracle = plain_evaluation(threads);
  if (progress) progress("checking", 0, 1);
  if (engine.pieces ? check_pieces(engine, oracle) : check_whole(engine, samples, oracle))
    backend.record_pass(name);
  if (progress) progress("checking", 1, 1);
}

}  // namespace engine

std::optional<Divergence> Engine::first_divergence(const NamedTensors& inputs,
                                                   double tolerance) const {
  using namespace engine;  // NOLINT(google-build-using-namespace)
  if (state_->pieces || state_->runs_by_row) return std::nullopt;
  const Literals values = input_literals(model(), inputs);
  const ir::Graph& graph = state_->graph();
  const ir::Sizes sizes = sizes_of(graph, values);
  // The CPU's kernels can't be their own judge, but are a far quicker one for a GPU's.
  const auto by_definition = [](const ir::Graph& part, const Literals& given) {
    return reference::evaluate(part, given);
  };
  const Evaluate oracle = state_->device.is_cpu() ? Evaluate(by_definition) : plain_evaluation(0);
  const Comparison comparison = compare(*state_, sizes, oracle);
  const Literals outputs =
      run_once(state_->runnable_backend(), comparison.executable, graph, sizes, values);
  return find_divergence(comparison, values, outputs, tolerance);
}

}  // namespace stoker
