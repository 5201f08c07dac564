#pragma once

#include "cpu/evaluator/instructions.h"

namespace stoker::cpu {

/// Joins instructions so that a chunk is crossed fewer times, and drops those that have no effect.
std::vector<Instruction> simplified(std::vector<Instruction> list);

}  // namespace stoker::cpu
