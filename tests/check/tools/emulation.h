#pragma once

#include "engine/check/samples.h"

namespace stoker::testing {

/// What an FP16 engine of a graph gives on a GPU, worked out on the CPU. Its steps store what the
/// fuser chooses in 16 bits, and round the operands of products to FP16 or, if wide, to TF32.
engine::Literals emulate_fp16(const ir::Graph& graph, const engine::Literals& inputs);

}  // namespace stoker::testing
