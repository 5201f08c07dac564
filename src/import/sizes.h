#pragma once

#include "import/formulas.h"

// From integer tensors to dimensions, and conditions on those.

namespace stoker::import {

/// The one element of a tensor, as a scalar.
Value only_element(Value x);
/// The entries along the last axis, of which there are at most two for each axis of some tensor.
Values axis_list(Value x);
/// The same for all the elements, as scalars.
Values elements_of(Value x);

/// An integer that must not be negative. If the shapes don't decide it, it becomes a new symbol,
/// which is measured while the network runs.
Dim extent_of(Value scalar);
Shape extents_of(const Values& scalars);
Shape extents_of(Value vector);

/// An integer or boolean scalar, if the shapes decide it.
std::optional<Dim> known_dim(Value scalar);

/// 1 if `dim` is negative, else 0.
Dim is_negative(const Dim& dim);

void require_equal(Value in, const Dim& a, const Dim& b, std::string_view reason);
void require_at_most(Value in, const Dim& a, const Dim& b, std::string_view reason);
/// An extent that must be the same at every input shape. `what` names it in the error.
int64_t fixed(const Dim& dim, std::string_view what);

/// `count` lengths that add up to `total`. All but the last are `length`.
Shape chunks(const Dim& total, const Dim& length, int64_t count);
/// The parts of these lengths, which must add up to the axis.
Values split(Value x, int axis, const Shape& lengths);
/// The parts at each index of an axis of fixed extent, without that axis.
Values unstack(Value x, int axis);

/// A reshape in which one extent may be -1, for whatever is left.
Value reshape_inferring(Value x, Shape shape);

}  // namespace stoker::import
