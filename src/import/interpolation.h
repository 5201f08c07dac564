#pragma once

#include "import/formulas.h"

// Reading a tensor between its elements.

namespace stoker::import {

/// One of the elements around a position on an axis.
struct Tap {
  Value index, weight;
};
using Taps = std::vector<Tap>;

/// How much an element counts at some distance.
struct Filter {
  /// 1 for linear, 2 for cubic.
  int radius;
  double cubic_coefficient = -0.75;

  Value weight(Value distance) const;
  /// Their indices may be outside the axis.
  Taps taps(Value position) const;
};

/// Each index moved to the nearest one within `extent`.
Taps clamped(Taps taps, const Dim& extent);
/// The same, but those that were outside have no weight.
Taps zero_padded(Taps taps, const Dim& extent);

/// Combines the weighted elements of `image` [N, spatial..., C] at every combination of one tap for
/// each spatial axis. The taps and `batch` broadcast to some shape, and the result has C after
/// that.
Value sample(Value image, Value batch, const std::vector<Taps>& taps,
             Function combine = Function::add);

}  // namespace stoker::import
