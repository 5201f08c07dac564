#pragma once

#include "stoker/engine.h"

// Shapes and values for the inputs that the user didn't give.

namespace stoker::cli {

/// An unknown shape follows the known ones on the axes that they share, and is otherwise typical.
std::vector<Shape> complete_shapes(const Engine& engine,
                                   std::span<const std::optional<Shape>> known);

/// Seeded values that any model takes: normal floats, masks of ones, and other wide integers of 0
/// and 1, which index any table.
Tensor random_input(const TensorInfo& input, const Shape& shape);

}  // namespace stoker::cli
