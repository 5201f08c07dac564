#pragma once

#include "program/placement.h"

namespace stoker::program {

/// Writes the stages that fill a placement, a step each, with `after` set but in no useful order.
/// Where the placement doesn't allow that, it adds to `needs` and returns nothing.
std::optional<std::vector<Step>> write_stages(const ir::Graph& graph, const FusionRules& rules,
                                              const std::vector<ir::NodeId>& owners,
                                              const Placement& placement,
                                              std::vector<Needs>& needs);

}  // namespace stoker::program
