#pragma once

#include <string>

#include "cuda/codegen/target.h"

namespace stoker::cuda {

/// Names what `compile` would give, the device headers included. It needs no NVRTC.
std::string binary_key(const std::string& source, const Target& target);

/// A cubin, or PTX if the target asks for that.
std::string compile(const std::string& source, const Target& target);

}  // namespace stoker::cuda
