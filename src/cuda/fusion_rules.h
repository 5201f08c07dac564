#pragma once

#include "cuda/codegen/site.h"
#include "program/lower.h"

namespace stoker::cuda {

/// What the kernel families can take. The result refers to `settings`.
program::FusionRules fusion_rules(const Settings& settings);

}  // namespace stoker::cuda
