#pragma once

#include "engine/devices.h"
#include "engine/profiles.h"
#include "stoker/log.h"

namespace stoker::engine {

/// The graph as a back end gets it, with the pinned symbols replaced.
ir::Graph optimized_for(const ir::Graph& graph, const Pins& pins);

/// A graph's executables, one for each size class, and the choice among them. Threads share it.
class Executables {
 public:
  struct Entry {
    Pins pins;
    ir::Sizes typical;
    std::unique_ptr<program::Executable> executable;
  };

  /// Compiles for each range's typical sizes and, on a GPU, for others across it. The graph and the
  /// device must outlive this.
  Executables(const ir::Graph& graph, const Device& device, std::span<const SizeRange> ranges,
              const Progress& progress, Severity late_compiles = Severity::info);

  /// The one tuned for the nearest sizes. If none can run these, it compiles one that leaves every
  /// axis open.
  const program::Executable& for_sizes(const ir::Sizes& sizes) const;

  std::span<const Entry> built() const { return built_; }

  /// Backend::save, in turn with late compilations.
  std::string save() const;

 private:
  static const program::Executable* nearest(std::span<const Entry> entries, const ir::Sizes& sizes);

  const ir::Graph& graph_;
  program::Backend& backend_;
  /// Never changes after the build, so sizes inside a profile take no lock.
  std::vector<Entry> built_;
  Severity late_compiles_;
  std::mutex& late_mutex_;
  mutable std::vector<Entry> late_;
};

}  // namespace stoker::engine
