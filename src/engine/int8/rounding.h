#pragma once

#include "passes/filters.h"

namespace stoker::engine {

/// For each channel, the finest step with which its weights fit int8.
std::vector<double> finest_steps(passes::Filters& weights);

/// Rounds each channel's weights to multiples of its step. Inputs tend to share a mean, all the
/// more under one window, and that would add up the errors. So the weights that are nearest to
/// halfway go the other way, until the errors cancel among each input channel's `taps`, or if there
/// is only one tap, among all.
void round_weights(passes::Filters& weights, std::span<const double> steps, int64_t taps);

}  // namespace stoker::engine
