#pragma once

#include "ir/graph.h"

// A graph with control nodes, as plain graphs and the order in which the host runs them.

namespace stoker::flow {

/// A graph without control nodes. It has the whole graph's symbols and origins, and the conditions
/// that are known to hold wherever it runs. An input's axes may be any expressions.
struct Piece {
  ir::Graph graph;
  /// The whole graph's nodes that its inputs and outputs are.
  std::vector<ir::NodeId> inputs, outputs;
  /// For each symbol, whether its nodes or the blocks around it mention it.
  std::vector<bool> mentions;
};

struct Instruction {
  enum class Kind : uint8_t {
    run,       ///< Runs piece `index` on the device.
    work_out,  ///< Evaluates piece `index`, a size that needs no data, on the host.
    control,   ///< Carries out node `index`.
  };
  Kind kind;
  int index;
  /// For a Repeat or Break, the place of its block's End, and for an End that of its Repeat.
  int partner = -1;
};

struct Script {
  std::vector<Piece> pieces;
  std::vector<Instruction> instructions;
  /// For each output, the node whose value begins with its elements: itself, or a longer vector.
  std::vector<ir::NodeId> results;
  /// For each symbol, whether a control node defines it.
  std::vector<bool> is_late;
};

/// Cuts only at blocks and where the host needs a value, so what lies between stays one graph.
/// Throws if the control nodes are not well formed.
Script write_script(const ir::Graph& graph);

/// What a Require node asks for.
ir::Condition condition_of(const ir::Require& require);

/// The extents of a shape that the inputs' shapes decide, and -1 for the others.
std::vector<int64_t> early_extents(const Script& script, const ir::Shape& shape,
                                   const ir::Sizes& sizes);

}  // namespace stoker::flow
