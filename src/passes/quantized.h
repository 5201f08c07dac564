#pragma once

#include "passes/rewrite.h"

// What the rewrites of quantised graphs share.

namespace stoker::passes {

/// With fewer channels than this, integer kernels would mostly multiply padding.
inline constexpr int64_t kLeastIntegerChannels = 16;
/// A longer sum of 8-bit products could overflow 32 bits.
inline constexpr int64_t kMostIntegerDepth = 1 << 15;

constexpr double lowest_code(DataType type) { return type == DataType::int8 ? INT8_MIN : 0; }
constexpr double highest_code(DataType type) { return lowest_code(type) + UINT8_MAX; }

/// Whether any value has 8 bits. Most graphs have none, and are spared the rewrites.
bool has_codes(const Graph& graph);

/// A MatMul or a Conv.
bool is_product(const Node& node);
/// A MatMul by a stored matrix, or a Conv of one group with stored weights that isn't transposed.
bool is_weighted_product(const Graph& graph, NodeId id);

/// For each node, whether it is one that passes `test` or is computed from such a one.
std::vector<bool> descendants(const Graph& graph, const std::function<bool(const Node&)>& test);

/// Floats that are `codes * scale + shift`, where the codes have 8 bits.
struct Dequantized {
  Value codes;
  double scale = 1, shift = 0;

  /// Looks through scalar arithmetic, and through data movement, which it applies to the codes.
  static std::optional<Dequantized> of(Value x);
  /// The code that stands for 0, if one does.
  std::optional<double> zero() const;
};

}  // namespace stoker::passes
