#pragma once

#include <cstddef>
#include <functional>

namespace stoker {

/// Runs jobs 0 to `count` - 1 on a few threads that last only for this call, which suits building
/// and loading but not running. If one throws, those not yet begun are dropped. The calling thread
/// takes part, and calls `announce` before each job of its own.
void run_jobs(size_t count, const std::function<void(size_t job)>& run,
              const std::function<void(size_t job)>& announce = {});

}  // namespace stoker
