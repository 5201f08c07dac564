#pragma once

#include "compat/tensorrt/trtexec/flags.h"
#include "stoker/engine.h"

// What the flags say about a model's inputs.

namespace stoker::trtexec {

/// The model behind the types of --inputIOFormats and --outputIOFormats.
Model with_formats(const Model& model, const Flags& flags);

/// Sets the profiles and the largest batch.
void choose_profiles(const Model& model, const Flags& flags, BuildOptions& options);

/// The tensors to run, from --loadInputs or random.
std::vector<Tensor> make_inputs(const Engine& engine, const Flags& flags);

}  // namespace stoker::trtexec
