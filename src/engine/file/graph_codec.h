#pragma once

#include "engine/file/data_section.h"
#include "ir/graph.h"

// A graph in an engine file. Primitives list their own attributes, so a new one needs nothing here.

namespace stoker::engine {

std::unique_ptr<manifest::GraphT> encode_graph(const ir::Graph& graph, DataSection& data);

/// Types are derived again by the shape rules. The weights share `data`.
ir::Graph decode_graph(const manifest::GraphT& stored, const Bytes& data);

}  // namespace stoker::engine
