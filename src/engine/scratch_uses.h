#pragma once

#include "program/program.h"
#include "stoker/context.h"

namespace stoker::engine {

/// For each step, the scratch buffers that it is the first to write, as the memory plan has them.
std::vector<std::vector<ScratchUse>> scratch_uses(const program::Program& program,
                                                  const ir::Sizes& sizes);

}  // namespace stoker::engine
