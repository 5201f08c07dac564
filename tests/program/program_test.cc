#include <gmock/gmock.h>

#include "program/lower.h"
#include "program/memory.h"
#include "program/schedule.h"
#include "support/network.h"

namespace stoker::testing {
namespace {

using program::Affine;
using program::Buffer;
using program::Program;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Program lowered(Network& net, const ir::Sizes& sizes = {}) {
  const program::FusionRules rules{
      .accepts = [](const ir::Op&, std::span<const ir::Type>) { return true; },
      .computes_operand = [](const ir::Graph& graph, ir::NodeId anchor,
                             int) { return graph[anchor].as<ir::Softmax>() != nullptr; },
      .activation_type = DataType::float16,
      .concurrent = true};
  return program::lower(net.finish(), rules, sizes);
}

std::vector<std::string> summaries(const Program& program) {
  std::vector<std::string> all;
  for (const program::Step& step : program.steps) all.push_back(summary(step));
  return all;
}

const Buffer& first_stored(const Program& program, int step) {
  return program.buffers[writes(program.steps[step])[0]];
}

TEST(Views, ReshapeSplitsAndJoinsWhereStridesAllow) {
  const Dim n = Dim::symbol(0);
  const Affine padded{0, {16 * n, 16, 1}};
  EXPECT_EQ(program::apply_view(ir::Reshape{{2 * n, 3, 4}}, {2, n, 12}, padded),
            (Affine{0, {16, 4, 1}}));
  EXPECT_EQ(program::apply_view(ir::Reshape{{2, 12 * n}}, {2, n, 12}, padded), std::nullopt);
}

TEST(Fusion, TheDeeperBranchTakesTheSum) {
  Network net;
  const Value x = net.normal({1, 8, 8, 8});
  const Value deep = conv(relu(conv(x, 8, {.size = 3})), 16, {.size = 5});
  net.output("y", relu(deep + conv(x, 16)));
  const Program program = lowered(net);
  ASSERT_THAT(summaries(program),
              ElementsAre("Conv 3x3 + add, relu", "Conv 1x1 + add", "Conv 5x5 + add, relu"));
  EXPECT_THAT(program.steps[1].after, IsEmpty());
  EXPECT_THAT(program.steps[2].after, ElementsAre(0, 1));
}

TEST(Fusion, ConcatsAndTransposedOutputsCostNoStep) {
  Network net;
  const Value first = conv(net.normal({1, 8, 8, 8}), 8);
  net.output("y", move_axis(join({first, conv(first, 24, {.size = 3})}, 3), 3, 1));
  EXPECT_THAT(summaries(lowered(net)), ElementsAre("Conv 1x1 + add", "Conv 3x3 + add"));
}

TEST(Fusion, OnlyActivationsAreNarrowed) {
  Network net;
  const Value hidden = linear(net.normal({4, 16}), 16);
  net.output("y", softmax(linear(hidden, 16) + net.normal({4, 16}) * -3.4e38, 1));
  const Program program = lowered(net);
  ASSERT_EQ(program.steps.size(), 3);
  EXPECT_EQ(first_stored(program, 0).type, DataType::float16);
  EXPECT_EQ(first_stored(program, 1).type, DataType::float32);
}

TEST(Memory, AChainNeedsTwoBuffersOfTheActualSize) {
  Network net;
  Value x = net.normal({net.symbol("n"), 128});
  for (int layer = 0; layer < 6; ++layer) x = relu(linear(x, 128));
  net.output("y", x);
  const Program program = lowered(net, {1000});
  const program::MemoryPlan plan(program);
  EXPECT_EQ(plan.layout(program, {1000}).bytes, 2 * 1000 * 128 * 2);
  EXPECT_EQ(plan.layout(program, {3}).bytes, 2 * 3 * 128 * 2);
}

TEST(Memory, BranchesThatMayRunAtOnceShareNothing) {
  Network net;
  const Value x = net.normal({8, 128});
  for (const char* name : {"a", "b"}) net.output(name, linear(relu(linear(x, 128)), 4));
  const Program program = lowered(net);
  EXPECT_EQ(program::MemoryPlan(program).layout(program, {}).bytes, 2 * 8 * 128 * 2);
}

TEST(Schedule, OrdersStepsAndDropsImpliedWaits) {
  std::vector<program::Step> steps = {{{{}}, {0}, {2, 1}}, {{{}}, {1}, {2}}, {{{}}, {2}, {}}, {}};
  program::schedule(steps);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_THAT(steps[2].origins, ElementsAre(0));
  EXPECT_THAT(steps[2].after, ElementsAre(1));
  EXPECT_TRUE(program::Precedence(steps).precedes(0, 2));
}

}  // namespace
}  // namespace stoker::testing
