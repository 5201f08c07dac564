#pragma once

#include <optional>

#include "ir/ops.h"

namespace stoker::passes {

/// The coarsest shape from which joining neighbours gives both sides of a Reshape. It has no axis
/// of extent 1.
struct Refinement {
  ir::Shape shape;
  /// For each of its axes, the one that it is part of on each side.
  ir::Axes from, to;
};

/// There is none for [2, 3] and [3, 2].
std::optional<Refinement> refine(const ir::Shape& from, const ir::Shape& to);

}  // namespace stoker::passes
