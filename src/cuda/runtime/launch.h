#pragma once

#include "cuda/codegen/kernel.h"
#include "cuda/runtime/functions.h"

namespace stoker::cuda {

struct Uploaded {
  std::shared_ptr<void> memory;
  size_t bytes = 0;
};

/// A step's kernel with all that it needs on the device.
struct Loaded {
  std::string name;
  Kernel kernel;
  std::shared_ptr<const Function> function;
  /// For each of the kernel's weights.
  std::vector<Uploaded> weights;
};

/// Where a program's buffers are, at one set of sizes.
struct Bound {
  const program::Program& program;
  ir::Sizes sizes;
  /// By BufferId.
  std::vector<CUdeviceptr> buffers;
};

/// A kernel with its arguments filled in.
class Launch {
 public:
  /// `loaded` must outlive it.
  Launch(const Loaded& loaded, const Bound& bound, const Control& control);

  bool is_empty() const { return blocks_ == 0; }
  int cluster() const { return loaded_->kernel.grid.cluster; }
  /// Follows buffers that have moved, and says whether any of its own had.
  bool update(const Bound& bound);

  /// It points into this object.
  CUDA_KERNEL_NODE_PARAMS node();
  /// If `overlaps`, it may start before the stream's previous kernel ends.
  void enqueue(CUstream stream, bool overlaps);

 private:
  struct alignas(CUtensorMap) Line {
    std::byte bytes[sizeof(CUtensorMap)];
  };
  std::byte* bytes() { return parameters_.front().bytes; }

  const Loaded* loaded_;
  unsigned blocks_;
  std::vector<Line> parameters_;
  void* argument_ = nullptr;
  /// What each tensor map, then each address, points at now.
  std::vector<CUdeviceptr> current_;
};

}  // namespace stoker::cuda
