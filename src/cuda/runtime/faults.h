#pragma once

#include <memory>

#include "program/program.h"

namespace stoker::cuda {

/// What a report says of a step.
struct Culprit {
  /// The model's nodes that it does work for, and the tensors that it stores in FP16.
  std::string nodes, tensors;
};
/// By step.
using Culprits = std::shared_ptr<const std::vector<Culprit>>;

Culprits culprits_of(const program::Program& program);

/// Numbers the steps of all the programs that share a status word, and explains what they set it
/// to.
class Faults {
 public:
  /// The number of the program's first step, which is the same each time.
  int enlist(const Culprits& culprits);
  std::string explain(int status) const;

 private:
  std::vector<Culprits> programs_;
};

}  // namespace stoker::cuda
