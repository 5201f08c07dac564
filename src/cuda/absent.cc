// The back end of a build without CUDA's headers.
#ifndef STOKER_HAS_CUDA

#include "base/error.h"
#include "cuda/backend.h"

namespace stoker::cuda {

int device_count() { return 0; }
bool has_compiler() { return false; }
int current_device() { return 0; }
std::optional<int> device_of(const void* /*address*/) { return std::nullopt; }
std::optional<size_t> bytes_at(const void* /*address*/) { return std::nullopt; }

std::unique_ptr<program::Backend> make_backend(const Options& /*options*/) {
  fail("This Stoker was built without CUDA. Set STOKER_CUDA_INCLUDE_DIR and build it again.");
}

}  // namespace stoker::cuda

#endif
