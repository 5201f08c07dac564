#pragma once

#include "program/lower.h"

namespace stoker::program {

/// A part of a buffer that holds one value.
struct Place {
  Access access;
  /// The readable values that it lies in, innermost last. Whoever writes it writes part of each, so
  /// that a reader of one operand of a Concat doesn't wait for the others.
  std::vector<int> regions;
};

/// What an earlier attempt at lowering found that a node needs.
struct Needs {
  /// To be in memory, because its users' indices can't reach through it.
  bool memory = false;
  /// A copy with aligned rows, because a product can't read it where it is.
  bool rows = false;
  bool operator==(const Needs&) const = default;
};

/// Where a node's value goes.
struct Placed {
  /// Where its users read it. With none, they compute it from its operands.
  std::optional<Place> home;
  /// Where products read it, if that is elsewhere.
  std::optional<Place> rows;
  /// The places that a stage must write for it. Those that its operands fill are not here.
  std::vector<Place> writes;
  /// Whether a home of its own has, or would have, the activation type.
  bool is_narrow = false;
};

struct Placement {
  std::vector<Buffer> buffers;
  std::vector<Placed> nodes;
  int regions = 0;
};

/// See `Stage::has_wide_operands`.
bool has_wide_operands(const ir::Graph& graph, const FusionRules& rules, ir::NodeId anchor);

/// Whether an anchor's operand must have aligned rows, by `FusionRules::row_alignment`.
bool needs_rows(const ir::Graph& graph, const FusionRules& rules, ir::NodeId anchor, int operand);

/// Decides which values are stored, in which type, and where. Outputs and Concats hand their places
/// back through views to the stages that compute the data, so they cost no copy.
Placement place(const ir::Graph& graph, const FusionRules& rules,
                const std::vector<ir::NodeId>& owners, const std::vector<Needs>& needs);

}  // namespace stoker::program
