#pragma once

#include "stoker/engine.h"

// The --shape and --input flags, in terms of a model's inputs.

namespace stoker::cli {

/// A tensor for each of the model's inputs, in order. One that wasn't given is `Tensor()`.
using Inputs = std::vector<Tensor>;

struct Assignment {
  size_t input;
  std::string value;
};

/// NAME=VALUE, where both may hold '='. A model with one input needs no name.
Assignment parse_assignment(const Model& model, const std::string& flag);

/// The k-th shape that is given for an input belongs to the k-th profile.
std::vector<Profile> parse_profiles(const Model& model, std::span<const std::string> flags);

Inputs read_inputs(const Model& model, std::span<const std::string> flags);

/// Converts between widths of floats, and of integers that fit, since NumPy's defaults are seldom
/// the model's. Throws on any other difference in type. A folder stands for its first picture.
Tensor read_input(const TensorInfo& input, const std::string& path);

/// The narrowest profile that covers the given tensors of all `samples`, tuned for the first.
Profile covering(const Model& model, std::span<const Inputs> samples);

NamedTensors with_names(const Model& model, const Inputs& inputs);

}  // namespace stoker::cli
