#pragma once

#include "program/backend.h"

namespace stoker::cpu {

/// With `threads` at 0, it uses every core that the process may.
std::unique_ptr<program::Backend> make_backend(Precision precision, int threads);

}  // namespace stoker::cpu
