#pragma once

#include "ir/graph.h"

namespace stoker::reference {

/// One primitive's value by its plainest definition, summing in double precision. `type` is the
/// node's, and `sizes` gives the symbols in it and in the attributes.
ir::Literal evaluate(const ir::Op& op, std::span<const ir::Literal> operands, const ir::Type& type,
                     const ir::Sizes& sizes = {});

/// The symbols' values. Throws unless the graph takes these inputs.
ir::Sizes bind_inputs(const ir::Graph& graph, std::span<const ir::Literal> inputs);

/// A graph's outputs. The inputs' shapes give the symbols, and the conditions are checked.
std::vector<ir::Literal> evaluate(const ir::Graph& graph, std::span<const ir::Literal> inputs);

/// The same at these sizes, with no checks.
std::vector<ir::Literal> evaluate(const ir::Graph& graph, std::span<const ir::Literal> inputs,
                                  const ir::Sizes& sizes);

}  // namespace stoker::reference
