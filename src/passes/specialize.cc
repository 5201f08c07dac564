#include "builder/rebuild.h"
#include "passes/passes.h"

namespace stoker::passes {

ir::Graph specialize(const ir::Graph& graph, std::span<const ir::Dim> values) {
  return ir::substitute(graph, values);
}

}  // namespace stoker::passes
