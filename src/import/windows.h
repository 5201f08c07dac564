#pragma once

#include "import/formulas.h"

// Convolution and pooling on [N, C, spatial...], as model files have them. The primitives are
// channels-last, so each is wrapped in transposes that a pass cancels.

namespace stoker::import {

using ir::Window;

/// Throws unless `window` has a positive size, stride and dilation for each spatial axis of `x`.
void check_window(Value x, const Window& window);
/// How many elements a window spans along one of its axes, gaps included.
int64_t reach(const Window& window, int axis);

/// Weights are [O, C / groups, window...]. The bias may be null.
Value convolve(Value x, Value weights, Value bias, Window window, int64_t groups);

/// A transposed convolution with weights [C, O / groups, window...]. The window's padding is taken
/// off the result, and may be negative.
Value deconvolve(Value x, Value weights, Value bias, const Window& window, int64_t groups);

/// Pads the end so that a last, partial window counts, unless it would start in the padding.
Window with_partial_windows(Value x, Window window);

Value pool(Combine combine, Value x, Window window);

/// The mean of each `window`. Padding counts as zeros as far as `counted`'s reaches, and beyond
/// that is left out. With no `counted`, all of it is.
Value average_pool(Value x, const Window& window, const Window* counted);

}  // namespace stoker::import
