#include "ir/graph.h"

#include <gmock/gmock.h>

#include "ir/axes.h"
#include "ir/bind.h"
#include "ir/shape_rules.h"
#include "support/errors.h"

namespace stoker::ir {
namespace {

using Shapes = std::vector<std::vector<int64_t>>;

const Dim kN = Dim::symbol(0);

/// The result's type as text. Operands are float32 but for a Gather's indices.
std::string infer(const Op& op, const std::vector<Shape>& shapes) {
  std::vector<Type> types;
  for (const Shape& shape : shapes) types.push_back({DataType::float32, shape});
  if (std::holds_alternative<Gather>(op)) types[1].element = DataType::int64;
  std::vector<const Type*> operands;
  for (const Type& type : types) operands.push_back(&type);
  return text(infer_type(op, operands));
}

Window window(int64_t size, int64_t stride, int64_t dilation, int64_t padding) {
  return {{size}, {stride}, {dilation}, {padding}, {padding}};
}

TEST(ShapeRules, GiveTypes) {
  EXPECT_EQ(infer(Map{Function::less}, {{kN}, {kN}}), "bool[s0]");
  EXPECT_EQ(infer(Transpose{{2, 0, 1}}, {{kN, 2, 3}}), "float32[3, s0, 2]");
  EXPECT_EQ(infer(Concat{0}, {{kN, 2}, {3, 2}, {kN, 2}}), "float32[2*s0 + 3, 2]");
  EXPECT_EQ(infer(Pad{{1}, {kN}}, {{4}, {}}), "float32[s0 + 5]");
  EXPECT_EQ(infer(Gather{1}, {{2, 9, 3}, {kN, 5}}), "float32[2, s0, 5, 3]");
  EXPECT_EQ(infer(Reduce{Combine::max, {0, 2}}, {{kN, 2, 3}}), "float32[1, 2, 1]");
  EXPECT_EQ(infer(MatMul{}, {{kN, 2, 3}, {3, 4}}), "float32[s0, 2, 4]");
  EXPECT_EQ(infer(Conv{window(3, 2, 1, 1), 2, {1}}, {{1, kN, 4}, {6, 3, 2}}),
            "float32[1, floor((s0 + 1)/2), 6]");
  EXPECT_EQ(infer(Conv{window(4, 1, 1, 2), 1, {2}}, {{1, kN, 4}, {6, 4, 4}}),
            "float32[1, 2*s0, 6]");
  EXPECT_EQ(infer(Pool{Combine::max, window(3, 1, 2, 0)}, {{kN, 9, 4}}), "float32[s0, 5, 4]");
  EXPECT_EQ(infer(Attention{1, false}, {{1, 2, 3, 4}, {1, 2, kN, 4}, {1, 2, kN, 5}}),
            "float32[1, 2, 3, 5]");
}

TEST(ShapeRules, RefuseWhatDoesNotFit) {
  EXPECT_ERROR(infer(MatMul{}, {{2, 3}, {4, 5}}),
               "the inner extents differ, in MatMul of float32[2, 3], float32[4, 5]");
  EXPECT_ERROR(infer(Map{Function::add}, {{2}, {1}}), "shapes differ");
  EXPECT_ERROR(infer(Map{Function::add}, {{2}}), "number of operands");
  EXPECT_ERROR(infer(Map{Function::bit_or}, {{2}, {2}}), "not defined for this element type");
  EXPECT_ERROR(infer(Reshape{{7}}, {{2, 3}}), "number of elements");
  EXPECT_ERROR(infer(Reshape{{-2, -3}}, {{2, 3}}), "negative extent");
  EXPECT_ERROR(infer(Transpose{{0, 0}}, {{2, 3}}), "each axis once");
  EXPECT_ERROR(infer(Broadcast{{4}}, {{kN}}), "extent of 1");
  EXPECT_ERROR(infer(Broadcast{{int64_t{1} << 40, int64_t{1} << 40}}, {{1, 1}}), "overflows");
  EXPECT_ERROR(infer(Slice{{1}, {2}, {2}}, {{3}}), "outside");
  EXPECT_ERROR(infer(Slice{{0}, {2}, {-1}}, {{3}}), "outside");
  EXPECT_ERROR(infer(Concat{0}, {{2, 3}, {2, 4}}), "other axes differ");
  EXPECT_ERROR(infer(Softmax{2}, {{2, 3}}), "out of range");
  EXPECT_ERROR(infer(Conv{window(3, 0, 1, 1), 1, {1}}, {{1, 8, 4}, {6, 3, 4}}), "must be positive");
  EXPECT_ERROR(infer(Conv{window(3, 1, 1, 1), 1, {1}}, {{1, 8, 4}, {6, 3, 5}}), "input channels");
}

TEST(Axes, AReshapeFallsIntoTheFinestGroups) {
  const std::vector<AxisGroup> groups = group_axes({kN, 1, 12, 2, 3}, {kN * 12, 3, 1, 2});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(groups[0].from, Axes({0, 2}));
  EXPECT_EQ(groups[0].to, Axes({0}));
  EXPECT_EQ(groups[1].from, Axes({3, 4}));
  EXPECT_EQ(groups[1].to, Axes({1, 3}));
}

Graph sum_of_two() {
  Graph graph{.symbols = {"n"}, .origins = {{"plus", "Add"}}};
  graph.inputs = {{"x", graph.add(Input{0, DataType::float32, {kN, 2}}, {})},
                  {"y", graph.add(Input{1, DataType::float32, {kN, 2}}, {})}};
  graph.outputs = {{"z", graph.add(Map{Function::add}, {0, 1}, {0})}};
  graph.conditions = {{Condition::Kind::at_most, kN * 2, 10, "the table ends"}};
  return graph;
}

TEST(Graph, HasATextForm) {
  EXPECT_EQ(text(sum_of_two()),
            "input 'x' %0\n"
            "input 'y' %1\n"
            "require 2*n <= 10  # the table ends\n"
            "%0 = Input{index=0, type=float32, shape=[n, 2]} : float32[n, 2]\n"
            "%1 = Input{index=1, type=float32, shape=[n, 2]} : float32[n, 2]\n"
            "%2 = Map{function=add} %0 %1 : float32[n, 2]  # plus\n"
            "output 'z' %2\n");
}

TEST(Graph, TheVerifierFindsDamage) {
  const auto damaged = [](void (*damage)(Graph&)) {
    Graph graph = sum_of_two();
    damage(graph);
    verify(graph);
  };
  EXPECT_NO_THROW(verify(sum_of_two()));
  EXPECT_ERROR(damaged([](Graph& g) { g.nodes[2].inputs[1] = 2; }), "not before it");
  EXPECT_ERROR(damaged([](Graph& g) { g.nodes[2].type.shape[1] = 3; }), "should be");
  EXPECT_ERROR(damaged([](Graph& g) { g.nodes[2].origins = {1}; }), "unknown origin");
  EXPECT_ERROR(damaged([](Graph& g) { g.outputs[0].node = 3; }), "names no node");
  EXPECT_ERROR(damaged([](Graph& g) { g.inputs.pop_back(); }), "doesn't list");
  EXPECT_ERROR(damaged([](Graph& g) { g.add(Iota{Dim::symbol(1)}, {}); }), "no input gives");
}

TEST(Bind, GivesSizesOrNamesTheCause) {
  const Graph graph = sum_of_two();
  const auto bind = [&](const Shapes& shapes) { return bind_symbols(graph, shapes); };
  EXPECT_EQ(bind({{5, 2}, {5, 2}}), Sizes{5});
  EXPECT_ERROR(bind({{5, 2}}), "takes 2 inputs");
  EXPECT_ERROR(bind({{5}, {5, 2}}), "input 'x' has shape [5], but the model takes [n, 2]");
  EXPECT_ERROR(bind({{5, 3}, {5, 2}}), "axis 1 must be 2");
  EXPECT_ERROR(bind({{-1, 2}, {-1, 2}}), "axis 0 is negative");
  EXPECT_ERROR(bind({{5, 2}, {4, 2}}), "must be 5, like axis 0 of input 'x'");
  EXPECT_ERROR(bind({{6, 2}, {6, 2}}),
               "when axis 0 of input 'x' is 6: the table ends (2*n = 12 must be at most 10)");
}

}  // namespace
}  // namespace stoker::ir
