#pragma once

#include "program/program.h"

namespace stoker::testing {

/// A program's outputs by the plainest reading of its steps, in the arena that MemoryPlan lays out.
/// Steps run in an order that `seed` picks among those that their dependencies allow. Throws if one
/// reaches outside a buffer. `graph` gives the outputs' types.
std::vector<ir::Literal> interpret(const program::Program& program, const ir::Graph& graph,
                                   const ir::Sizes& sizes, std::span<const ir::Literal> inputs,
                                   uint32_t seed);

}  // namespace stoker::testing
