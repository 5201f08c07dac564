#pragma once

#include <span>

#include "base/types.h"
#include "ir/functions.h"

namespace stoker::reference {

/// A scalar function over dense arrays of `count` elements. `type` is the first operand's; the
/// result has it too, unless the function is a predicate. `out` may be one of the operands.
void apply(ir::Function function, DataType type, std::span<const void* const> operands, void* out,
           size_t count);

}  // namespace stoker::reference
