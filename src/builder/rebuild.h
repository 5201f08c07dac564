#pragma once

#include <functional>

#include "builder/builder.h"

namespace stoker::ir {

/// Gives the value that stands for node `id` of the source from now on. `copy` is that node on the
/// values that stand for its operands. The result must have its type.
using Replace = std::function<Value(NodeId id, Value copy)>;

/// Passes each node, in order, through a Builder and then through `replace`.
Graph rebuild(const Graph& source, const Replace& replace);

/// Replaces symbol i with `values[i]` and folds what becomes constant. Throws if that makes a
/// condition false.
Graph substitute(const Graph& source, std::span<const Dim> values);

}  // namespace stoker::ir
