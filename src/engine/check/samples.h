#pragma once

#include "ir/graph.h"

// Made-up tensors for checks, and how far apart two results are.

namespace stoker::engine {

using Literals = std::vector<ir::Literal>;

/// Inputs that nearly any model takes: floats from 0 to 1, any pixel, and other integers that are 0
/// or 1, which suit a mask as well as an index. They are the same each time.
Literals plausible_inputs(const ir::Graph& graph, const ir::Sizes& sizes);

/// Whether one of these tensors is too large to make up or to compare during a build.
bool has_large_port(const ir::Graph& graph, std::span<const ir::Port> ports,
                    const ir::Sizes& sizes);

/// Text that tells these tensors from any others.
std::string fingerprint(std::span<const ir::Literal> tensors);

/// `x` with its rows repeated in turn until it has `rows`.
ir::Literal with_rows(const ir::Literal& x, int64_t rows);

/// Floats, each moved by about `error` of itself.
ir::Literal disturbed(const ir::Literal& x, double error, uint32_t seed);

/// |actual - expected| / |expected| for floats, which is infinite if only one has an infinity or a
/// NaN somewhere. For other types it is the share of elements that differ.
double relative_error(const ir::Literal& actual, const ir::Literal& expected);

}  // namespace stoker::engine
