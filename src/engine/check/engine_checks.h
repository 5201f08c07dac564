#pragma once

#include "engine/check/samples.h"
#include "engine/engine_state.h"

namespace stoker::engine {

/// Copies of a user's samples in the model's order, each of which is one run of its graph. Throws
/// on a wrong name, type or shape.
std::vector<Literals> sample_literals(const Recipe& recipe, std::span<const NamedTensors> samples);

/// Checks each executable at the sizes that it is tuned for, the first also at smaller, odd ones,
/// and one on the first of any samples. With control nodes, it checks each piece by itself. An
/// engine for a GPU that isn't here is left unchecked.
void check_engine(const Engine::State& engine, std::span<const Literals> samples, int threads,
                  const Progress& progress);

}  // namespace stoker::engine
