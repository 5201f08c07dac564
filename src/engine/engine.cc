#include "base/switches.h"
#include "engine/bounds.h"
#include "engine/check/engine_checks.h"
#include "engine/check/ranges.h"
#include "engine/context_state.h"
#include "engine/file/engine_file.h"
#include "engine/int8/scales.h"
#include "engine/naming.h"

namespace stoker {
namespace {

Engine restore(const engine::EngineFile& file, const LoadOptions& options) {
  return Engine(std::make_shared<Engine::State>(file.recipe, options, file.compiled));
}

/// With no profile, an engine is tuned for the shapes that the model states, and its axes stay
/// open.
std::vector<Profile> profiles_for(const Model& model, const BuildOptions& options) {
  const std::vector<Shape>& stated = model.state().stated_shapes;
  if (!options.profiles.empty() || stated.empty()) return options.profiles;
  Profile profile;
  for (size_t i = 0; i < stated.size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    ShapeRange& range = profile[input.name] = ShapeRange::exactly(input.shape);
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (input.shape[axis] != kOpen) continue;
      range.min[axis] = range.opt[axis] = stated[i][axis];
      range.max[axis] = stated[i][axis] + 1;
    }
  }
  return {profile};
}

/// The model with the choice of what is too large for FP16, which so reaches every device.
Model kept_finite(const Model& model, std::span<const engine::Literals> samples,
                  const BuildOptions& options) {
  if (!stores_float16(options.precision) || debug_switch("no-ranges")) return model;
  if (options.progress) options.progress("finding ranges", 0, 1);
  return engine::make_model(
      engine::with_wide_origins(model.state().graph, samples, options.threads),
      model.state().stated_shapes);
}

}  // namespace

Engine build(const Model& model, const BuildOptions& options) {
  engine::Recipe recipe{model,
                        options.precision,
                        profiles_for(model, options),
                        options.max_batch,
                        options.metadata,
                        engine::scales_for(model, options)};
  const std::vector<engine::Literals> samples = engine::sample_literals(recipe, options.samples);
  recipe.model = kept_finite(recipe.model, samples, options);
  const auto state = std::make_shared<Engine::State>(
      std::move(recipe),
      LoadOptions{options.device, options.threads, options.target, options.progress}, "");
  if (options.self_check && !debug_switch("no-self-check"))
    engine::check_engine(*state, samples, options.threads, options.progress);
  return Engine(state);
}

Engine build(const std::string& path, const BuildOptions& options) {
  return build(Model::read(path), options);
}

Engine load(const std::string& path, const LoadOptions& options) {
  const Bytes bytes = read_file(path);
  return restore(engine::naming_file(path, [&] { return engine::decode_file(bytes); }), options);
}

Engine deserialize(std::span<const std::byte> bytes, const LoadOptions& options) {
  return restore(engine::decode_file(engine::copy_of(bytes)), options);
}

std::string Engine::serialize() const {
  return engine::encode_file({state_->recipe, state_->executables.save()});
}

void Engine::save(const std::string& path) const { write_file(path, serialize()); }

std::vector<Shape> Engine::output_shapes(std::span<const Shape> inputs) const {
  return state_->pose(inputs).output_shapes;
}

std::vector<Shape> Engine::output_bounds(std::span<const Shape> inputs) const {
  engine::Problem problem = state_->pose(inputs);
  if (!state_->pieces) return std::move(problem.output_shapes);
  return engine::output_bounds(state_->graph(), state_->pieces->script().is_late, problem.sizes);
}

std::vector<Shape> Engine::typical_shapes() const {
  const ir::Graph& graph = state_->graph();
  return engine::shapes_at(graph, graph.inputs, state_->ranges.front().opt);
}

std::vector<StepInfo> Engine::steps(std::span<const Shape> inputs) const {
  return state_->steps(state_->pose(inputs));
}

Context Engine::context() const { return Context(std::make_unique<Context::State>(state_)); }

Tensor Engine::allocate(DataType type, Shape shape) const {
  return state_->allocate(type, std::move(shape));
}

const std::vector<TensorInfo>& Engine::inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& Engine::outputs() const { return state_->outputs; }
const Model& Engine::model() const { return state_->recipe.model; }
Precision Engine::precision() const { return state_->recipe.precision; }
const Scales& Engine::scales() const { return state_->recipe.scales; }
const std::vector<Profile>& Engine::profiles() const { return state_->recipe.profiles; }
int64_t Engine::max_batch() const { return state_->recipe.max_batch; }
const std::map<std::string, std::string>& Engine::metadata() const {
  return state_->recipe.metadata;
}
const std::string& Engine::device() const { return state_->device.label; }
std::string Engine::device_name() const { return state_->device.backend->name(); }

}  // namespace stoker
