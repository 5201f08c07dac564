#pragma once

#include "ir/graph.h"
#include "stoker/tensor.h"

namespace stoker::engine {

/// For each output, extents that no data can exceed, or kOpen where none is found. `sizes` gives
/// the symbols that aren't `is_late`.
std::vector<Shape> output_bounds(const ir::Graph& graph, const std::vector<bool>& is_late,
                                 const ir::Sizes& sizes);

}  // namespace stoker::engine
