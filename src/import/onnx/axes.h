#pragma once

#include "import/sizes.h"

// Lists of axes, which ONNX lets the data decide.

namespace stoker::import::onnx {

using Integers = std::vector<int64_t>;

/// The elements of an integer tensor, if they are constant.
std::optional<Integers> constant_integers(Value x);

/// `axes` counted from the start. Throws if one is out of range or repeated.
Axes checked_axes(const Integers& axes, int rank);

/// For each axis, the entry of `values` at the place where `axes` names it, or else its entry of
/// `otherwise`. With no `axes`, the values are for the leading ones. The axes need not be
/// constant.
Values spread_over_axes(const Values& values, Value axes, const Values& otherwise);

/// For each of `rank` axes, a boolean scalar that tells whether `axes` names it.
Values axis_flags(Value axes, int rank);

/// `x` without the axes that `axes` names, which must have extent 1.
Value without_axes(Value x, Value axes);

/// `x` as [everything before `axis`, that axis, everything after].
Value around_axis(Value x, Value axis);

}  // namespace stoker::import::onnx
