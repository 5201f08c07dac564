#pragma once

#include <functional>

#include "ir/graph.h"

namespace stoker::passes {

/// Runs every rewrite that helps on all devices, in order.
ir::Graph optimize(const ir::Graph& graph);

/// Replaces symbol i with `values[i]` and folds what becomes constant. Symbols keep their numbers.
ir::Graph specialize(const ir::Graph& graph, std::span<const ir::Dim> values);

/// Whether a back end has a kernel for `op` on operands of these types.
using Accepts = std::function<bool(const ir::Op& op, std::span<const ir::Type> operands)>;

/// Spells out in simpler primitives every Pad, and each Attention, Softmax and Normalize that is
/// not accepted. What it leaves is accepted too.
ir::Graph decompose(const ir::Graph& graph, const Accepts& accepts);

}  // namespace stoker::passes
