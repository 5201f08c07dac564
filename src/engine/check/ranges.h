#pragma once

#include "engine/check/samples.h"

namespace stoker::engine {

/// The graph with `is_wide` set on the origins of the values that come near FP16's limit, and of
/// the products that read them. It runs the graph in FP32 on the CPU, on the samples or else on
/// made-up inputs, unless the cache has the answer. The log names the values.
ir::Graph with_wide_origins(ir::Graph graph, std::span<const Literals> samples, int threads);

}  // namespace stoker::engine
