#pragma once

#include "engine/devices.h"
#include "engine/pieces.h"
#include "engine/recipe.h"

namespace stoker {
namespace engine {

/// What a set of input shapes means to an engine.
struct Problem {
  ir::Sizes sizes;
  /// How many times the graph runs, each time on the next row of every tensor.
  int64_t rows = 1;
  /// With kOpen where only a run can tell.
  std::vector<Shape> output_shapes;
};

/// Whether a batch runs as single rows, because the model fixes its batch at 1.
bool must_run_by_row(const Recipe& recipe);

}  // namespace engine

class [[gnu::visibility("hidden")]] Engine::State {
 public:
  /// `saved` is the disposable section of an engine file, or empty.
  State(engine::Recipe given, const LoadOptions& options, std::string_view saved);

  const ir::Graph& graph() const { return computed.state().graph; }
  /// Throws if the model doesn't take these shapes.
  engine::Problem pose(std::span<const Shape> shapes) const;
  std::vector<StepInfo> steps(const engine::Problem& problem,
                              const program::Executable& executable) const;
  /// With control nodes, each piece's once, and those points at which the host waits or decides.
  std::vector<StepInfo> steps(const engine::Problem& problem) const;
  /// Throws if the engine was built for a GPU that isn't here.
  const program::Backend& runnable_backend() const;
  Tensor allocate(DataType type, Shape shape) const;
  /// An engine on the same device that casts a vector of any length.
  Engine converter(DataType from, DataType to) const;

  const engine::Recipe recipe;
  /// The recipe's model, quantised by its scales.
  const Model computed;
  const bool runs_by_row;
  const std::vector<engine::SizeRange> ranges;
  const std::vector<TensorInfo> inputs, outputs;
  const engine::Device device;
  /// After `device`, so that it is destroyed first.
  const engine::Executables executables;
  /// What runs instead if the graph has control nodes.
  const std::unique_ptr<const engine::Pieces> pieces;

 private:
  const int threads_;
  mutable std::mutex converters_mutex_;
  mutable std::map<std::pair<DataType, DataType>, Engine> converters_;
};

}  // namespace stoker
