#pragma once

#include "builder/builder.h"
#include "engine/int8/candidates.h"
#include "stoker/engine.h"

namespace stoker::engine {

/// Whether 8 bits can hold a tensor at this scale, with room for arithmetic on the scale itself.
bool is_usable(float scale);

/// `x` as it comes back from the candidate's 8 bits.
ir::Value through_codes(ir::Value x, const Candidate& candidate, float scale);

/// The model as an exporter would quantise it: each candidate that has a scale reaches its products
/// and residual sums through 8 bits, and their weights are rounded. The passes do the rest.
Model quantize(const Model& model, const Scales& scales);

}  // namespace stoker::engine
