#pragma once

#include "ir/graph.h"

namespace stoker::ir {

inline constexpr int kMaxRank = 32;
/// In a row of Suppress, so that a GPU has a bit of shared memory for each.
inline constexpr int kMostBoxes = 1 << 18;

/// The type of a primitive's value. Throws, quoting the operands, if they or the attributes are
/// provably wrong. What only the symbols' values decide is left to the graph's conditions.
Type infer_type(const Op& op, std::span<const Type* const> operands,
                std::span<const std::string> symbols = {});

/// Whether two dimensions differ at every size. False may mean only that no proof was found.
bool always_differ(const Dim& a, const Dim& b);

/// Such as "float32[batch, 3]".
std::string text(const Type& type, std::span<const std::string> symbols = {});

}  // namespace stoker::ir
