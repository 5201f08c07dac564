#pragma once

#include "cuda/cache.h"
#include "cuda/codegen/site.h"
#include "cuda/runtime/launch.h"

namespace stoker::cuda {

using LoadedList = std::vector<std::shared_ptr<Loaded>>;

/// The kernel to pick for some steps that differ only in their buffers.
struct Decision {
  struct Candidate {
    /// For the first step, and once `complete` has been called for the others.
    LoadedList kernels;
    double cost = 0, seconds = 0;

    const std::string& name() const { return kernels[0]->name; }
  };

  /// Under which the cache keeps the winner's name.
  std::string key;
  std::vector<int> steps;
  /// The best so far is first.
  std::vector<Candidate> candidates;

  /// Generates a candidate's missing kernels, and returns them.
  LoadedList complete(Candidate& candidate, const Settings& settings,
                      const program::Program& program) const;
};

/// A program's decisions. One that the cache has an answer to gets that candidate, and another the
/// cheapest, or if `will_time` the cheapest few.
std::vector<Decision> list_decisions(const Settings& settings, const program::Program& program,
                                     std::string_view device, const Cache& cache, bool will_time);

}  // namespace stoker::cuda
