#pragma once

#include "passes/rewrite.h"

namespace stoker::passes {

/// Whether `x` is a Reshape that makes one axis of several.
bool joins_axes(Value x);

/// Whether `x` joins axes that were split and then reordered, which neither a reader's nor a
/// writer's strides can express.
bool is_shuffle(Value x);

}  // namespace stoker::passes
