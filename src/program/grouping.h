#pragma once

#include "ir/graph.h"

namespace stoker::program {

bool is_anchor(const ir::Op& op);

/// For each node, the anchor whose stage computes it, or -1. An anchor owns itself and its
/// epilogue: the elementwise nodes that read its result in place and need nothing that comes later.
std::vector<ir::NodeId> group_epilogues(const ir::Graph& graph);

}  // namespace stoker::program
