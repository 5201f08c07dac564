#pragma once

#include "cuda/plan.h"

namespace stoker::cuda {

/// Times kernels at a program's typical sizes, on made-up data.
class Bench {
 public:
  Bench(const Compiled& compiled, Device& device);

  /// Seconds for one step, as a link in a chain of itself.
  double time_step(int step, const Loaded& loaded);
  /// Seconds for the whole program, with the kernels that it has now.
  double time_program();

 private:
  double median(const LaunchGraph& graph, int runs);

  const Compiled& compiled_;
  const Device::Scope scope_;
  std::vector<std::shared_ptr<void>> ports_;
  Workspace workspace_;
  Plan plan_;
};

}  // namespace stoker::cuda
