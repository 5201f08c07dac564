// Every rewrite against the reference, on random graphs.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "passes/passes.h"
#include "passes/rewrites.h"
#include "reference/evaluate.h"
#include "support/random_graph.h"

namespace stoker::testing {
namespace {

/// Compares what `transform` makes of the graph, given one trial's sizes, with the graph itself.
Check keeps_values(const std::function<ir::Graph(const ir::Graph&, const ir::Sizes&)>& transform) {
  return [=](const RandomGraph& random) {
    std::string fault;
    for (size_t i = 0; i < random.sizes.size() && fault.empty(); ++i) {
      const ir::Graph changed = transform(random.graph, random.sizes[i]);
      verify(changed);
      fault = difference(reference::evaluate(changed, random.inputs[i]),
                         reference::evaluate(random.graph, random.inputs[i]), Precision::fp32);
    }
    return fault;
  };
}

#define EXPECT_NO_FAULT(...)                           \
  do {                                                 \
    const std::string fault = find_fault(__VA_ARGS__); \
    EXPECT_TRUE(fault.empty()) << fault;               \
  } while (false)

TEST(RandomGraphs, EachRewriteKeepsValuesAloneAndInOrder) {
  EXPECT_NO_FAULT(200, [](const RandomGraph& random) {
    const auto expected = reference::evaluate(random.graph, random.inputs[0]);
    ir::Graph so_far = random.graph;
    for (const passes::Rewrite& rewrite : passes::pipeline()) {
      so_far = rewrite.run(so_far);
      for (const ir::Graph& graph : {so_far, rewrite.run(random.graph)}) {
        verify(graph);
        const std::string wrong =
            difference(reference::evaluate(graph, random.inputs[0]), expected, Precision::fp32);
        if (!wrong.empty())
          return fmt::format("{}: {}\n{}\nfrom", rewrite.name, wrong, text(graph));
      }
    }
    return std::string();
  });
}

TEST(RandomGraphs, OptimizingKeepsValuesAtEverySize) {
  EXPECT_NO_FAULT(300, keeps_values([](const ir::Graph& graph, const ir::Sizes& /*sizes*/) {
                    return passes::optimize(graph);
                  }));
}

TEST(RandomGraphs, SpecializingKeepsValues) {
  EXPECT_NO_FAULT(
      500, keeps_values([](const ir::Graph& graph, const ir::Sizes& sizes) {
        return passes::optimize(passes::specialize(passes::optimize(graph), ir::to_shape(sizes)));
      }));
}

TEST(RandomGraphs, DecomposingKeepsValues) {
  EXPECT_NO_FAULT(200, keeps_values([](const ir::Graph& graph, const ir::Sizes& /*sizes*/) {
                    return passes::decompose(passes::optimize(graph),
                                             [](const auto&, auto) { return false; });
                  }));
}

TEST(RandomGraphs, AFaultIsReportedOnASmallerGraph) {
  std::vector<ir::NodeId> failing_sizes;
  const std::string report = find_fault(100, [&](const RandomGraph& random) {
    if (text(random.graph).find("Conv{") == std::string::npos) return "";
    failing_sizes.push_back(random.graph.size());
    return "it convolves";
  });
  EXPECT_NE(report.find("it convolves"), std::string::npos);
  EXPECT_LT(failing_sizes.back(), failing_sizes.front());
}

}  // namespace
}  // namespace stoker::testing
