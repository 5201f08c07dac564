#pragma once

#include "passes/rewrite.h"

// A row is a run along the last axis. Any way of moving whole rows is one Gather, and work that
// treats each row alike may come before or after it.

namespace stoker::passes {

/// With `source` taken as [batch, rows, length], the rows at constant `positions`. The batch is
/// what is open in its shape, and 1 if nothing is.
struct GatheredRows {
  Value source;
  Dim batch;
  Value positions;

  /// Recognises what `value` gives for a list of positions, also under a Reshape that keeps the
  /// rows.
  static std::optional<GatheredRows> of(Value x);
  /// [batch, the positions' axes..., length]. Two Gathers in a row become one or none.
  Value value() const;
  /// The source's rows for each of the batch.
  int64_t count() const;
};

/// Whether it is a norm along the last axis, or a Map or Cast with no other operands than constants
/// that vary only along that.
bool adjusts_rows(Value x);

/// What such a node or a product with a matrix computes, from `rows` in place of its first operand.
Value redo_on(Value rows, Value x);

}  // namespace stoker::passes
