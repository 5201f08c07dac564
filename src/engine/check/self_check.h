#pragma once

#include "engine/check/divergence.h"

namespace stoker::engine {

/// Runs the comparison's executable, which `backend` compiled, on made-up inputs of these sizes.
/// Throws, naming the node and the step, if it differs from the oracle by more than rounding
/// explains.
/// False if it warned, or could not check.
bool check_build(const Comparison& comparison, const program::Backend& backend,
                 const ir::Sizes& sizes);
/// The same on the user's inputs. What a run reports about those is thrown.
bool check_build(const Comparison& comparison, const program::Backend& backend,
                 const Literals& sample);

}  // namespace stoker::engine
