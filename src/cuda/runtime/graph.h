#pragma once

#include "cuda/runtime/launch.h"

namespace stoker::cuda {

/// Launches that one call starts together. It is built with the explicit node API, since another
/// thread's device-wide wait would break a capture. Its calls need the device to be current.
class LaunchGraph {
 public:
  /// `after` lists, for each launch, the earlier ones that it needs. If `overlaps`, a kernel may
  /// start early and wait for those itself.
  LaunchGraph(const Device& device, std::vector<Launch> launches,
              const std::vector<std::vector<int>>& after, bool overlaps);

  /// Has one launch follow buffers that have moved. Runs that are queued already don't change.
  void update(int launch, const Bound& bound);
  void run(CUstream stream) const;
  /// Launches the kernels one by one, which a caller's capture can record.
  void run_plainly(CUstream stream);

 private:
  std::vector<Launch> launches_;
  bool overlaps_;
  std::vector<CUgraphNode> nodes_;
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

/// Dependencies that run `count` launches one after another.
std::vector<std::vector<int>> chain(size_t count);

}  // namespace stoker::cuda
