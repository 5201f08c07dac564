#include "builder/rebuild.h"
#include "passes/passes.h"

namespace stoker::passes {

ir::Graph optimize(const ir::Graph& graph) {
  return ir::rebuild(graph, [](ir::NodeId /*id*/, ir::Value copy) { return copy; });
}

}  // namespace stoker::passes
