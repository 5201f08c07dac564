#pragma once

#include "engine/engine_state.h"

namespace stoker::engine {

/// For a CPU executable that is costly to run, one for smaller sizes whose steps have the same
/// kernels. It is the smallest of a few that are tried, if any.
std::optional<Executables::Entry> stand_in_for(const Engine::State& engine,
                                               const Executables::Entry& entry);

}  // namespace stoker::engine
