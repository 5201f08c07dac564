#pragma once

#include "cuda/plan.h"

namespace stoker::cuda {

/// Times kernels at a program's typical sizes, on made-up data.
class Bench {
 public:
  Bench(const Compiled& compiled, Device& device);

  /// Seconds for one step, as a link in a chain of itself.
  double time_step(int step, const Loaded& loaded);
  /// The whole program, with the kernels that it has now.
  LaunchGraph program() const { return plan_.graph(); }
  double time_program() { return median(program(), 5); }
  /// By how many seconds `a` is faster than `b`. They take turns, since the clock drifts with heat.
  double lead(const LaunchGraph& a, const LaunchGraph& b);
  /// The device's seconds so far.
  double spent() const { return spent_; }

 private:
  double median(const LaunchGraph& graph, int runs);
  std::vector<double> time(int runs, const std::function<const LaunchGraph*()>& next);

  const Compiled& compiled_;
  const Device::Scope scope_;
  std::vector<std::shared_ptr<void>> ports_;
  Workspace workspace_;
  Plan plan_;
  double spent_ = 0;
};

}  // namespace stoker::cuda
