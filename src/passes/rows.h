#pragma once

#include "passes/rewrite.h"

// A row is a run along the last axis. Any way of moving whole rows is one Gather, and work that
// treats each row alike may come before or after it.

namespace stoker::passes {

/// The rows of `source`, counted through all its other axes, at `positions`.
struct GatheredRows {
  Value source, positions;

  /// Recognises what `value` gives, also under a Reshape that keeps the rows.
  static std::optional<GatheredRows> of(Value x);
  /// Has the positions' axes, and then the row's. Two Gathers in a row become one or none.
  Value value() const;
};

/// The positions of all of `x`'s rows, in the shape of its other axes.
Value row_positions(Value x);

/// Whether it is a norm along the last axis, or a Map or Cast with no other operands than constants
/// that vary only along that.
bool adjusts_rows(Value x);

/// What such a node or a product with a matrix computes, from `rows` in place of its first operand.
Value redo_on(Value rows, Value x);

}  // namespace stoker::passes
