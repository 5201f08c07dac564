#pragma once

#include "cli/input_flags.h"

// The tensors that the --input flags name.

namespace stoker::cli {

/// A tensor for each of the model's inputs, in order. One that wasn't given is `Tensor()`.
using Inputs = std::vector<Tensor>;

Inputs read_inputs(const Model& model, std::span<const std::string> flags);

/// Converts between widths of floats, and of integers that fit, since NumPy's defaults are seldom
/// the model's. Throws on any other difference in type. A folder stands for its first picture.
Tensor read_input(const TensorInfo& input, const std::string& path);

/// The narrowest profile that covers the given tensors of all `samples`, tuned for the first.
Profile covering(const Model& model, std::span<const Inputs> samples);

NamedTensors with_names(const Model& model, const Inputs& inputs);

}  // namespace stoker::cli
