#pragma once

#include "stoker/engine.h"

namespace stoker::engine {

/// The scales that a build uses: those of the options that it has a use for, or else calibrated on
/// their samples. Throws if INT8 has nothing to go by.
Scales scales_for(const Model& model, const BuildOptions& options);

}  // namespace stoker::engine
