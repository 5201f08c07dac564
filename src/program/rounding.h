#pragma once

#include "ir/graph.h"

namespace stoker::program {

/// Whether a primitive takes this operand to the multipliers, in the engine's precision.
bool multiplies(const ir::Op& op, int operand);

/// A float32 value that an engine of 16-bit precision may round.
struct Rounded {
  ir::NodeId node;
  /// The products and attentions that read it, perhaps through views.
  std::vector<ir::NodeId> products;
};

/// Those that may be stored between steps or multiplied, on any back end, in ascending order. The
/// graph has no Pad.
std::vector<Rounded> rounded_values(const ir::Graph& graph);

}  // namespace stoker::program
