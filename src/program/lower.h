#pragma once

#include <functional>

#include "passes/passes.h"
#include "program/program.h"

namespace stoker::program {

/// What a back end asks of the fuser.
struct FusionRules {
  /// Which Attention, Softmax and Normalize nodes it has kernels for. The others are spelled out.
  passes::Accepts accepts;
  /// Whether an anchor's operand may be computed on the fly. If not, it is always `plain()`, with
  /// any strides.
  std::function<bool(const ir::Graph& graph, ir::NodeId anchor, int operand)> computes_operand;
  /// If not 0, a product's plain left operand and an attention's q, k and v are in the activation
  /// type, with a contiguous last axis, and rows that start at multiples of this many bytes.
  int row_alignment = 0;
  /// How float32 activations are stored between steps. Masks and index arithmetic stay float32.
  DataType activation_type = DataType::float32;
  /// Whether independent steps may run at once. If not, each step comes after the one before.
  bool concurrent = false;
};

/// Fuses an optimised graph into steps, and gives each value that crosses steps a place.
Program lower(const ir::Graph& optimized, const FusionRules& rules, const ir::Sizes& typical);

}  // namespace stoker::program
