#pragma once

#include "program/program.h"

// Convolutions as simpler stages, at known sizes.

namespace stoker::cpu {

/// A convolution's weights as [window..., channels, features].
program::Expression features_last(program::Expression weights);

/// A Conv as a MatMul, if each output pixel reads one input pixel.
std::optional<program::Stage> as_product(const program::Stage& stage, const ir::Sizes& sizes);

/// Whether a stage is a transposed convolution.
bool is_spread(const program::Stage& stage);

/// A transposed convolution as ordinary ones that multiply no inserted zero. Outputs that are a
/// multiple of the spread apart meet the input under the same taps, so each such set is one stage.
/// A set that meets none has an empty window.
std::vector<program::Stage> split_phases(const program::Stage& stage, const ir::Sizes& sizes);

}  // namespace stoker::cpu
