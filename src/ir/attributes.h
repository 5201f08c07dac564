#pragma once

#include <functional>

#include "ir/ops.h"

// What holds for every primitive's attributes alike.

namespace stoker::ir {

/// Equal for equal primitives. It reads only a sample of a large constant.
size_t hash(const Op& op);

/// Calls `visit` on each dimension among the attributes.
void for_each_dim(Op& op, const std::function<void(Dim&)>& visit);

/// Whether no attribute mentions a symbol.
bool is_static(Op op);

}  // namespace stoker::ir
