#pragma once

#include "import/formulas.h"

// Formulas that find or follow indices.

namespace stoker::import {

/// Adds `extent` to negative indices.
Value wrap_index(Value index, const Dim& extent);

/// The row-major position in `shape` of these coordinates, which broadcast and may count from the
/// end. If one is out of range, so is the position.
Value flat_index(const Values& coordinates, const Shape& shape);

/// The reverse, for positions that are in range.
Values coordinates_of(Value positions, const Shape& shape);

/// For each of `indices`, the position in `data` that has its coordinates but itself on `axis`.
Value positions_along(Value data, Value indices, int axis);
/// NumPy's take_along_axis.
Value take_along(Value data, Value indices, int axis);

/// The indices of the `count` largest or smallest elements along `axis`, best first.
Value top_indices(Value x, int axis, const Dim& count, bool largest);
/// The index of the first or last minimum or maximum, where NaN is the largest. The axis stays.
Value arg_reduce(Combine combine, Value x, int axis, bool last = false);

/// Reverses the first `lengths` elements along `axis`. The lengths broadcast against `x`.
Value reverse_prefixes(Value x, int axis, Value lengths);

Value log_softmax(Value x, int axis);

}  // namespace stoker::import
