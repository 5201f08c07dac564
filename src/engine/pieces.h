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
  Pieces(ir::Graph graph, const Device& device, std::span<const SizeRange> ranges,
         const Progress& progress, std::unique_ptr<const Pieces> preferred = nullptr);

  /// `preferred`, where its conditions hold, and otherwise these.
  const Pieces& for_sizes(const ir::Sizes& sizes) const;
  const ir::Graph& graph() const { return graph_; }
  const flow::Script& script() const { return script_; }

  /// `sizes` with a fixed value for each late symbol that doesn't matter to the piece.
  ir::Sizes relevant(int piece, ir::Sizes sizes) const;
  /// The same with a guess for those that do, if there is a valid one.
  std::optional<ir::Sizes> guess(int piece, ir::Sizes sizes) const;
  const program::Executable& executable(int piece, const ir::Sizes& sizes) const;

 private:
  ir::Graph graph_;
  flow::Script script_;
  std::unique_ptr<const Pieces> preferred_;
  /// By piece. Those that the host works out have none.
  std::vector<std::unique_ptr<Executables>> executables_;
};

/// Null if the graph has no control nodes. A GPU prefers the form that defers counts.
std::unique_ptr<const Pieces> make_pieces(const ir::Graph& graph, const Device& device,
                                          std::span<const SizeRange> ranges,
                                          const Progress& progress);

}  // namespace stoker::engine
