#pragma once

#include "stoker/engine.h"

// The text of the --shape and --input flags, in terms of a model's inputs.

namespace stoker::cli {

struct Assignment {
  size_t input;
  std::string value;
};

/// NAME=VALUE, where both may hold '='. A model with one input needs no name.
Assignment parse_assignment(const Model& model, const std::string& flag);

/// The k-th shape that is given for an input belongs to the k-th profile.
std::vector<Profile> parse_profiles(const Model& model, std::span<const std::string> flags);

}  // namespace stoker::cli
