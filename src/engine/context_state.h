#pragma once

#include "engine/piece_runner.h"
#include "engine/plan_cache.h"
#include "engine/staging.h"

namespace stoker {

/// The work behind Context, whose methods hold `mutex` around each use.
class [[gnu::visibility("hidden")]] Context::State {
 public:
  /// Where an output goes if the caller gave it no memory.
  enum class NewOutputs : uint8_t { on_host, on_device };

  explicit State(std::shared_ptr<const Engine::State> engine);

  void enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream stream,
               NewOutputs place);
  std::vector<StepInfo> profile(std::span<const Tensor> inputs, std::span<Tensor> outputs);
  void copy(const Tensor& from, Tensor& to, Stream stream);
  void wait(Stream stream);

  const Engine::State& engine() const { return *engine_; }
  program::Workspace& workspace() { return *workspace_; }
  engine::PlanCache& plans() { return plans_; }
  size_t scratch_bytes() const;

  /// Recursive, because the work given to `Context::time` calls back in.
  std::recursive_mutex mutex;

 private:
  /// Checks the inputs, and finds what their shapes decide.
  const engine::Binding& prepare(std::span<const Tensor> inputs, size_t output_count);
  /// Checks every output, and only then gives them their shapes.
  void shape_outputs(std::span<Tensor> outputs, std::span<const Shape> shapes, NewOutputs place);
  /// A run of an engine that has pieces. `steps` is for a profile, or null.
  void perform(const engine::Problem& problem, std::span<const Tensor> inputs,
               std::span<Tensor> outputs, Stream stream, NewOutputs place,
               std::vector<StepInfo>* steps);
  void check_address(std::string_view role, std::string_view name, const void* address,
                     size_t bytes) const;
  bool is_usable(const void* address) const;
  /// Calls `launch` with the ports of each row, between the copies of the tensors that are staged.
  template <class Launch>
  void for_each_row(int64_t rows, std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                    Stream stream, Launch launch);

  // Destruction goes from the bottom up: the plans, then the workspace, which waits for the work in
  // flight, and only then the memory and the engine that this work uses.
  std::shared_ptr<const Engine::State> engine_;
  std::vector<engine::Staging> input_staging_, output_staging_;
  std::map<std::pair<DataType, DataType>, Context> converters_;
  engine::MemoryPool pool_;
  std::unique_ptr<program::Workspace> workspace_;
  engine::PlanCache plans_;
  std::optional<engine::PieceRunner> runner_;

  // Kept between calls so that a run allocates nothing.
  std::vector<const void*> input_ports_;
  std::vector<void*> output_ports_;
};

}  // namespace stoker
