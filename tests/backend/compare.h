#pragma once

#include <string>

#include "ir/literal.h"

namespace stoker::testing {

/// How `actual` differs from `expected`, or nothing if it is as close as `precision` and the
/// element type promise. Integers, infinities and NaNs must match exactly.
std::string difference(const ir::Literal& actual, const ir::Literal& expected, Precision precision);

}  // namespace stoker::testing
