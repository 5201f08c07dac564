#pragma once

#include "engine/check/runs.h"
#include "stoker/engine.h"

namespace stoker::engine {

/// An engine beside a way to the right answers.
struct Comparison {
  /// The graph as imported.
  const ir::Graph& graph;
  Precision precision;
  /// Compiles and runs a part of the graph as the engine did the whole.
  Evaluate engine;
  Evaluate oracle;
  /// The executable that gave the outputs in question.
  const program::Executable& executable;
  /// Whether to trace an output that follows a discrete choice, which a near tie often flips.
  bool traces_choices = true;
};

/// The largest error that the engine's precision and the graph's types make likely.
double likely_error(const ir::Graph& graph, Precision precision);

/// Nothing if each of `outputs` is within `tolerance` of the oracle's. Otherwise it bisects the
/// graph for a node that isn't although its operands are, compiling one part for each halving.
/// Among several outputs, it prefers a finding that rounding doesn't explain.
std::optional<Divergence> find_divergence(const Comparison& comparison, const Literals& inputs,
                                          const Literals& outputs, double tolerance);

}  // namespace stoker::engine
