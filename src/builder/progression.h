#pragma once

#include <optional>

#include "builder/builder.h"

// Index tensors whose elements are evenly spaced, as positions in a sequence are.

namespace stoker::ir {

/// Both ends are included.
struct Range {
  Dim lowest, highest;
};

/// Element i, in row-major order, is `start + i * step`.
struct Progression {
  Dim start;
  int64_t step;

  /// Of the first `count` elements.
  Range range(const Dim& count) const;
};

std::optional<Progression> progression_of(Value x);

/// Bounds on the elements of any view of a progression.
std::optional<Range> range_of(Value x);

}  // namespace stoker::ir
