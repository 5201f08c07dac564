#pragma once

#include <optional>

#include "ir/graph.h"

namespace stoker::flow {

/// The same network, in which the last counts of selected elements (NonZero, non-maximum
/// suppression) are measured only at the very end. What follows a selection runs on tensors that
/// are padded to the count's bound, and so in the same piece. The result holds only where its
/// conditions do, which are stricter than `graph`'s. Nothing if no count can wait.
std::optional<ir::Graph> defer_counts(const ir::Graph& graph);

}  // namespace stoker::flow
