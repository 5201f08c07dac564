#pragma once

#include <cstdint>
#include <span>

#include "ir/dim.h"

// What a model may ask for. docs/operators.md states these.

namespace stoker::import {

inline constexpr int kMaxRank = 12;
inline constexpr int64_t kMaxElements = int64_t{1} << 40;
/// Of subgraphs and function calls.
inline constexpr int kMaxNesting = 32;
/// With functions inlined and loops unrolled.
inline constexpr int64_t kMaxNodes = 1'000'000;
/// The most pieces that one node is spelled out in, such as a sequence's tensors.
inline constexpr int64_t kMaxPieces = 1 << 16;

/// The number of elements of a declared shape. Throws if it is negative or past the limits.
int64_t checked_count(std::span<const int64_t> shape);
/// The same check for a shape whose open axes are at their least.
void check_capacity(const ir::Shape& shape);

}  // namespace stoker::import
