#pragma once

#include "cuda/codegen/site.h"
#include "cuda/loader.h"
#include "cuda/plan.h"

namespace stoker::cuda {

/// Gives each step of `compiled` its kernel. Steps that are alike share one decision, which comes
/// from the cache, or else from timing the likeliest choices, or without a device from their costs.
void choose_kernels(Compiled& compiled, const Settings& settings, Device* device, Loader& loader,
                    Cache& cache, const program::Progress& progress);

}  // namespace stoker::cuda
