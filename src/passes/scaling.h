#pragma once

#include "passes/rewrite.h"

// Constant scales and shifts, and when it is safe to regroup them.

namespace stoker::passes {

/// `x * constant` or `x + constant`. The constant isn't broadcast yet.
struct Adjustment {
  Value x, constant;
};

/// Also takes a division and a subtraction. A constant must be of a moderate size, which rules out
/// masks and rounding tricks, and keeps scaled weights within the range of 16-bit floats.
std::optional<Adjustment> as_scale(Value y);
std::optional<Adjustment> as_shift(Value y);

/// Whether a constant varies along no axis but the last.
bool is_per_channel(Value constant);

}  // namespace stoker::passes
