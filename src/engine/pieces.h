#pragma once

#include "engine/executables.h"
#include "flow/script.h"

namespace stoker::engine {

/// The script of a graph that has control nodes, and the executables of its pieces. Threads share
/// it.
class Pieces {
 public:
  /// Compiles each piece for a guess at the sizes that the data decides. One for which no guess is
  /// valid is compiled when it first runs.
  Pieces(const ir::Graph& graph, const Device& device, std::span<const SizeRange> ranges,
         const Progress& progress);

  const flow::Script& script() const { return script_; }

  /// `sizes` with a fixed value for each late symbol that doesn't matter to the piece.
  ir::Sizes relevant(int piece, ir::Sizes sizes) const;
  /// The same with a guess for those that do, if there is a valid one.
  std::optional<ir::Sizes> guess(int piece, ir::Sizes sizes) const;
  const program::Executable& executable(int piece, const ir::Sizes& sizes) const;

 private:
  flow::Script script_;
  /// By piece. Those that the host works out have none.
  std::vector<std::unique_ptr<Executables>> executables_;
};

}  // namespace stoker::engine
