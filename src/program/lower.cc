#include "program/lower.h"

#include <cstdio>

#include "base/error.h"
#include "base/switches.h"
#include "program/grouping.h"
#include "program/schedule.h"
#include "program/stages.h"

namespace stoker::program {

Program lower(const ir::Graph& optimized, const FusionRules& rules, const ir::Sizes& typical) {
  const ir::Graph graph = passes::decompose(optimized, rules.accepts);
  const std::vector<ir::NodeId> owners = group_epilogues(graph);

  // Whether an index reaches through a Reshape depends on the layouts, and those on what is stored.
  // So start with the least, and store more until every stage can be written.
  std::vector<Needs> needs(graph.size());
  Placement placement;
  std::optional<std::vector<Step>> steps;
  while (!steps) {
    const std::vector<Needs> before = needs;
    placement = place(graph, rules, owners, needs);
    steps = write_stages(graph, rules, owners, placement, needs);
    if (!steps && needs == before) fail("Internal error: no layout suits the program's steps.");
  }

  Program program{std::move(placement.buffers), std::move(*steps), typical, graph.origins};
  schedule(program.steps);
  if (!rules.concurrent) {
    for (int step = 1; step < program.steps.size(); ++step) program.steps[step].after = {step - 1};
  }
  if (debug_switch("program")) std::fputs(text(program).c_str(), stderr);
  return program;
}

}  // namespace stoker::program
