#pragma once

#include "cuda/runtime/graph.h"
#include "cuda/runtime/workspace.h"
#include "program/memory.h"

namespace stoker::cuda {

/// A program with a kernel for each step.
struct Compiled {
  Compiled(program::Program lowered, const Target& target);

  program::Program program;
  program::MemoryPlan memory;
  Culprits culprits;
  bool overlaps;
  std::vector<std::shared_ptr<const Loaded>> steps;
  /// For each step, whether it sweeps backwards, and the next on its path, or -1.
  std::vector<bool> backwards;
  std::vector<int> successors;
};

class Plan final : public program::Plan {
 public:
  Plan(const Compiled& compiled, const ir::Sizes& sizes, Workspace& workspace);

  void run(const program::Ports& ports, Stream stream) override;
  std::vector<double> profile(const program::Ports& ports, Stream stream) override;
  size_t arena_bytes() const override { return arena_bytes_; }

  /// Says whether any of them has moved.
  bool set_ports(const program::Ports& ports);
  /// A step as `loaded` would run it. `stamp` receives the time at which its inputs are ready.
  Launch launch(int step, const Loaded& loaded, CUdeviceptr stamp = 0) const;
  /// All the steps, with the kernels that they have now.
  LaunchGraph graph() const;

 private:
  const Compiled& compiled_;
  Workspace& workspace_;
  /// The first step's number in reports.
  int first_step_;
  Bound bound_;
  size_t arena_bytes_;
  CUdeviceptr arena_;
  std::vector<program::BufferId> ports_;
  /// The steps that touch the caller's memory.
  std::vector<int> outer_steps_;
  std::optional<LaunchGraph> graph_;
};

}  // namespace stoker::cuda
