#pragma once

#include "ir/graph.h"

namespace stoker::ir {

/// The symbols' values for inputs of these shapes. Throws, naming the input and the axis or the
/// condition, if the graph doesn't take them.
Sizes bind_symbols(const Graph& graph, std::span<const std::vector<int64_t>> input_shapes);

bool holds(const Condition& condition, const Sizes& sizes);
/// Such as "the shapes must match (batch = 2 must equal 3)".
std::string complaint(const Condition& condition, const Sizes& sizes,
                      std::span<const std::string> symbols);

}  // namespace stoker::ir
