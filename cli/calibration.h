#pragma once

#include "cli/options.h"
#include "stoker/calibration.h"

namespace stoker::cli {

bool has_int8_flags(const Options& options);

/// Gives `settings` the scales that --scales names or --calibrate finds, and prints what it chose.
void apply_int8_flags(const Model& model, const Options& options, BuildOptions& settings);

}  // namespace stoker::cli
