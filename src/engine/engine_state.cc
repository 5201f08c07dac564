#include "engine/engine_state.h"

#include "base/error.h"
#include "builder/formulas.h"
#include "engine/int8/quantize.h"
#include "engine/scratch_uses.h"
#include "engine/tensors.h"
#include "ir/bind.h"

namespace stoker {
namespace {

using engine::Recipe;

std::vector<engine::SizeRange> size_ranges(const Recipe& recipe, bool by_row) {
  std::vector<engine::SizeRange> ranges;
  for (Profile profile : recipe.profiles.empty() ? std::vector<Profile>(1) : recipe.profiles) {
    for (auto& [name, range] : profile) {
      for (Shape* const shape : {&range.min, &range.opt, &range.max}) {
        if (by_row && !shape->empty()) shape->front() = 1;
      }
    }
    ranges.push_back(engine::size_range(recipe.model.state().graph, profile));
  }
  return ranges;
}

std::vector<TensorInfo> describe_ports(const Engine::State& state,
                                       std::span<const ir::Port> ports) {
  auto infos = engine::describe(state.graph(), ports, engine::common_pins(state.ranges));
  if (state.runs_by_row) {
    for (TensorInfo& info : infos) {
      info.shape[0] = kOpen;
      info.axes[0] = "batch";
    }
  }
  return infos;
}

engine::Device open_restored(const LoadOptions& options, Precision precision,
                             std::string_view saved) {
  engine::Device device = engine::open_device(options, precision);
  if (!saved.empty()) device.backend->restore(saved);
  return device;
}

/// Sets axis 0 of each shape to 1, and returns what they all had there.
int64_t take_rows(const Engine::State& state, std::span<Shape> shapes) {
  const int64_t rows = shapes[0].empty() ? 1 : shapes[0][0];
  if (rows < 0 || rows > state.recipe.max_batch) {
    fail("Input '{}' has {} rows, but the engine was built for at most {}.", state.inputs[0].name,
         rows, state.recipe.max_batch);
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (shapes[i].empty()) continue;
    if (shapes[i][0] != rows) {
      fail("Input '{}' has {} rows, but input '{}' has {}.", state.inputs[i].name, shapes[i][0],
           state.inputs[0].name, rows);
    }
    shapes[i][0] = 1;
  }
  return rows;
}

/// A control node as a step, if users would look for it.
std::optional<StepInfo> host_step(const ir::Graph& graph, ir::NodeId id) {
  const ir::Node& node = graph[id];
  StepInfo info{.kernel = "host"};
  if (const auto* measure = node.as<ir::Measure>()) {
    info.summary = "Wait for " + graph.symbols[measure->symbol];
  } else if (node.as<ir::Repeat>() || node.as<ir::Break>() || node.as<ir::End>()) {
    info.summary = ir::text(node.op, graph.symbols);
  } else {
    return std::nullopt;
  }
  for (const int origin : node.origins) info.nodes.push_back(graph.origins[origin].name);
  return info;
}

std::vector<ProductInfo> products_of(const program::Step& step, const ir::Sizes& sizes) {
  std::vector<ProductInfo> products;
  for (const program::Stage& stage : step.stages) {
    const auto* conv = stage.as<ir::Conv>();
    if (conv != nullptr ? std::ranges::count(conv->spread, 1) != conv->spread.size()
                        : stage.as<ir::MatMul>() == nullptr)
      continue;
    const ir::Window window = conv != nullptr ? conv->window : ir::Window{};
    products.push_back({ir::evaluate(stage.operands[0].shape, sizes),
                        ir::evaluate(stage.operands[1].shape, sizes), window.stride,
                        ir::evaluate(window.before, sizes), window.dilation});
  }
  return products;
}

}  // namespace

bool engine::must_run_by_row(const Recipe& recipe) {
  if (recipe.max_batch < 1) fail("The largest batch can't be {}.", recipe.max_batch);
  const auto has_one_row = [](const TensorInfo& t) { return !t.shape.empty() && t.shape[0] == 1; };
  return recipe.max_batch > 1 && !has_control(recipe.model.state().graph) &&
         !recipe.model.inputs().empty() &&
         std::ranges::all_of(recipe.model.inputs(), has_one_row) &&
         std::ranges::all_of(recipe.model.outputs(), has_one_row);
}

Engine::State::State(Recipe given, const LoadOptions& options, std::string_view saved)
    : recipe(std::move(given)),
      computed(engine::quantize(recipe.model, recipe.scales)),
      runs_by_row(engine::must_run_by_row(recipe)),
      ranges(size_ranges(recipe, runs_by_row)),
      inputs(describe_ports(*this, graph().inputs)),
      outputs(describe_ports(*this, graph().outputs)),
      device(open_restored(options, recipe.precision, saved)),
      executables(graph(), device,
                  std::span(ranges).first(has_control(graph()) ? 0 : ranges.size()),
                  options.progress),
      pieces(engine::make_pieces(graph(), device, ranges, options.progress)),
      threads_(options.threads) {}

engine::Problem Engine::State::pose(std::span<const Shape> shapes) const {
  if (shapes.size() != inputs.size()) {
    fail("The model has {} inputs, but {} were given.", inputs.size(), shapes.size());
  }
  std::vector<Shape> one_run(shapes.begin(), shapes.end());
  engine::Problem problem;
  if (runs_by_row) problem.rows = take_rows(*this, one_run);
  problem.sizes = ir::bind_symbols(graph(), one_run);
  for (const ir::Port& port : graph().outputs) {
    const ir::Shape& shape = graph()[port.node].type.shape;
    problem.output_shapes.push_back(pieces ? early_extents(pieces->script(), shape, problem.sizes)
                                           : ir::evaluate(shape, problem.sizes));
  }
  if (runs_by_row) {
    for (Shape& shape : problem.output_shapes) shape[0] = problem.rows;
  }
  return problem;
}

std::vector<StepInfo> Engine::State::steps(const engine::Problem& problem,
                                           const program::Executable& executable) const {
  const auto rows = static_cast<double>(problem.rows);
  auto scratch = engine::scratch_uses(executable.program(), problem.sizes);
  std::vector<StepInfo> infos;
  for (const program::Step& step : executable.program().steps) {
    const program::Work work = program::work_of(executable.program(), step, problem.sizes);
    StepInfo info{.summary = program::summary(step),
                  .kernel = executable.describe(static_cast<int>(infos.size())),
                  .operations = rows * work.operations,
                  .bytes = rows * work.bytes,
                  .floor_seconds = rows * device.backend->floor_seconds(work)};
    for (const int index : step.origins) {
      const ir::Origin& origin = graph().origins[index];
      info.nodes.push_back(origin.name.empty() ? origin.op_type : origin.name);
    }
    info.products = products_of(step, problem.sizes);
    info.scratch = std::move(scratch[infos.size()]);
    infos.push_back(std::move(info));
  }
  return infos;
}

std::vector<StepInfo> Engine::State::steps(const engine::Problem& problem) const {
  if (!pieces) return steps(problem, executables.for_sizes(problem.sizes));
  std::vector<StepInfo> infos;
  bool is_worked_out = false;
  const engine::Pieces& chosen = pieces->for_sizes(problem.sizes);
  for (const auto& [kind, index, partner] : chosen.script().instructions) {
    if (kind == flow::Instruction::Kind::control) {
      const std::optional<StepInfo> info =
          is_worked_out ? std::nullopt : host_step(chosen.graph(), index);
      if (info) infos.push_back(*info);
    } else if (kind == flow::Instruction::Kind::run) {
      const std::optional<ir::Sizes> sizes = chosen.guess(index, problem.sizes);
      const std::vector<StepInfo> own =
          sizes ? steps({*sizes}, chosen.executable(index, *sizes))
                : std::vector<StepInfo>{{"Steps that are compiled when they first run"}};
      infos.insert(infos.end(), own.begin(), own.end());
    }
    is_worked_out = kind == flow::Instruction::Kind::work_out;
  }
  return infos;
}

const program::Backend& Engine::State::runnable_backend() const {
  if (!device.is_present()) {
    fail("The engine is for {}, and there is no GPU here. Save it, or build without a target.",
         device.backend->name());
  }
  return *device.backend;
}

Tensor Engine::State::allocate(DataType type, Shape shape) const {
  const size_t bytes = engine::byte_count(type, shape);
  const std::shared_ptr<void> memory = bytes == 0 ? nullptr : runnable_backend().allocate(bytes);
  return {type, std::move(shape), memory.get(), bytes, memory};
}

Engine Engine::State::converter(DataType from, DataType to) const {
  const std::lock_guard lock(converters_mutex_);
  if (!converters_.contains({from, to})) {
    ir::Builder builder;
    builder.output("to", cast(builder.input("from", from, {builder.symbol("count")}), to));
    // So narrow a range leaves the length open and needs only one size class.
    const Shape typical{1 << 16};
    const Profile profile{{"from", {{typical[0] - 1}, typical, typical}}};
    converters_.emplace(std::pair(from, to),
                        build(engine::make_model(builder.finish()), {.device = device.label,
                                                                     .profiles = {profile},
                                                                     .threads = threads_,
                                                                     .self_check = false}));
  }
  return converters_.at({from, to});
}

}  // namespace stoker
