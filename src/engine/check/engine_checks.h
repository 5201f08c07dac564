#pragma once

#include "engine/engine_state.h"

namespace stoker::engine {

/// Checks each executable at the sizes that it is tuned for, and the first also at smaller, odd
/// ones. An engine with control nodes, or for a GPU that isn't here, is left unchecked.
void check_engine(const Engine::State& engine, int threads, const Progress& progress);

}  // namespace stoker::engine
