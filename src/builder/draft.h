#pragma once

#include "builder/builder.h"

// The steps that a node goes through before a Builder keeps it.

namespace stoker::ir {

/// A node that is typed but not yet in the graph.
struct Draft {
  Builder& builder;
  const Op& op;
  std::span<const Value> operands;
  Type type;
};

/// Requires what the shape rule could not prove, such as that a Slice stays inside its operand.
void require_fit(const Draft& draft);

/// Each gives a simpler way to the same value, or no value.
Value simplify(const Map& op, const Draft& draft);
Value simplify(const Cast& op, const Draft& draft);
Value simplify(const Reshape& op, const Draft& draft);
Value simplify(const Transpose& op, const Draft& draft);
Value simplify(const Broadcast& op, const Draft& draft);
Value simplify(const Slice& op, const Draft& draft);
Value simplify(const Concat& op, const Draft& draft);
Value simplify(const Pad& op, const Draft& draft);
Value simplify(const Gather& op, const Draft& draft);
Value simplify(const Reduce& op, const Draft& draft);

/// Does the work once along the axes on which every operand is repeated, and repeats the result.
/// The primitive must treat each position along all axes but `whole_axis` alike.
Value under_broadcasts(const Draft& draft, std::optional<int> whole_axis = std::nullopt);

/// A Constant for a draft that depends on no input and no symbol, unless that would copy a weight,
/// take much more memory than its operands or take long.
Value fold(const Draft& draft);

}  // namespace stoker::ir
