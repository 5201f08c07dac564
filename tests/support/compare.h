#pragma once

#include <string>

#include "ir/literal.h"

namespace stoker::testing {

/// How `actual` differs from `expected`, or nothing if it is as close as `precision` and the
/// element type promise. Integers, infinities and NaNs must match exactly. Errors are relative
/// to the elements' size, or to `scale` if they are a small difference of terms of that size.
std::string difference(const ir::Literal& actual, const ir::Literal& expected, Precision precision,
                       double scale = 0);

}  // namespace stoker::testing
