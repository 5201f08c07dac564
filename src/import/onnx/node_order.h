#pragma once

#include "import/onnx/model.h"

namespace stoker::import::onnx {

/// Puts each node after those whose outputs it reads, and leaves an order that already does so.
/// The standard demands one, but editing tools don't keep it. Throws on a cycle.
void sort_nodes(std::vector<NodeProto>& nodes);

}  // namespace stoker::import::onnx
