#pragma once

#include "engine/check/samples.h"
#include "program/backend.h"
#include "stoker/error.h"

namespace stoker::engine {

/// What a run reports about its inputs, such as an index out of range.
class BadInputs : public Error {
 public:
  using Error::Error;
};

/// Runs an executable of `graph` on host tensors, in a workspace of its own. Throws BadInputs.
Literals run_once(const program::Backend& backend, const program::Executable& executable,
                  const ir::Graph& graph, const ir::Sizes& sizes, const Literals& inputs);

ir::Sizes sizes_of(const ir::Graph& graph, const Literals& inputs);

/// Some way to get any graph's outputs.
using Evaluate = std::function<Literals(const ir::Graph& graph, const Literals& inputs)>;

/// Runs each graph as it is, without any rewrite, in FP32 on the CPU.
Evaluate plain_evaluation(int threads);

}  // namespace stoker::engine
