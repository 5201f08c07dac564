#include "base/error.h"
#include "cuda/backend.h"

namespace stoker::cuda {

int device_count() { return 0; }
bool has_compiler() { return false; }
int current_device() { return 0; }
std::optional<int> device_of(const void*) { return std::nullopt; }
std::optional<size_t> bytes_at(const void*) { return std::nullopt; }
std::unique_ptr<program::Backend> make_backend(const Options&) { fail("This build has no CUDA."); }

}  // namespace stoker::cuda
