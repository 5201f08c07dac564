// The oracle of all other tests, against values that can be worked out on paper.

#include <gmock/gmock.h>

#include <cmath>

#include "reference/evaluate.h"
#include "support/errors.h"

namespace stoker::ir {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::IsNan;
using ::testing::Pointwise;
using Numbers = std::vector<double>;

Literal tensor(std::vector<int64_t> shape, const Numbers& values,
               DataType type = DataType::float32) {
  return Literal::from_floats(type, std::move(shape), values);
}

Numbers run(const Op& op, const std::vector<Literal>& operands) {
  Graph graph;
  std::vector<NodeId> ids;
  for (const Literal& operand : operands) ids.push_back(graph.add(Constant{operand}, {}));
  graph.outputs = {{"y", graph.add(op, ids)}};
  return reference::evaluate(graph, {})[0].floats();
}

auto is_near(const Numbers& expected) { return Pointwise(DoubleNear(1e-6), expected); }

Literal six() { return tensor({2, 3}, {1, 2, 3, 4, 5, 6}); }

TEST(Reference, MovesElements) {
  EXPECT_THAT(run(Transpose{{1, 0}}, {six()}), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(run(Broadcast{{2, 2}}, {tensor({2, 1}, {1, 2})}), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(run(Slice{{1, 2}, {1, 2}, {1, -2}}, {six()}), ElementsAre(6, 4));
  EXPECT_THAT(run(Concat{1}, {tensor({2, 1}, {7, 8}), tensor({2, 0}, {}), six()}),
              ElementsAre(7, 1, 2, 3, 8, 4, 5, 6));
  EXPECT_THAT(run(Pad{{1, 0}, {0, 1}}, {tensor({1, 2}, {1, 2}), tensor({}, {9})}),
              ElementsAre(9, 9, 9, 1, 2, 9));
  EXPECT_THAT(run(Gather{1}, {six(), tensor({2}, {-1, 0}, DataType::int32)}),
              ElementsAre(3, 1, 6, 4));
  EXPECT_ERROR(run(Gather{1}, {six(), tensor({}, {3}, DataType::int64)}),
               "index 3 is out of range");
}

TEST(Reference, IntegersWrapAndNeverTrap) {
  const auto bytes = [](const Numbers& values) { return tensor({3}, values, DataType::int8); };
  EXPECT_THAT(run(Map{Function::add}, {bytes({127, -128, 1}), bytes({1, -1, 1})}),
              ElementsAre(-128, 127, 2));
  EXPECT_THAT(run(Map{Function::div}, {bytes({-7, -128, 5}), bytes({2, -1, 0})}),
              ElementsAre(-3, -128, 0));
  EXPECT_THAT(run(Reduce{Combine::min, {0}}, {bytes({3, -5, 4})}), ElementsAre(-5));
}

TEST(Reference, NarrowTypesWorkPastOneBlock) {
  Numbers values(1500);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) - 3;
  const Literal x = tensor({1500}, values, DataType::float16);
  const Literal zeros = tensor({1500}, Numbers(1500), DataType::float16);
  const Literal is_negative =
      tensor({1500}, run(Map{Function::less}, {x, zeros}), DataType::boolean);
  EXPECT_EQ(run(Map{Function::select}, {zeros, x, is_negative}), run(Map{Function::relu}, {x}));
}

TEST(Reference, Reduces) {
  EXPECT_THAT(run(Reduce{Combine::sum, {0}}, {six()}), ElementsAre(5, 7, 9));
  EXPECT_THAT(run(Reduce{Combine::product, {1}}, {six()}), ElementsAre(6, 120));
  EXPECT_THAT(run(Reduce{Combine::max, {0}}, {tensor({3}, {1, NAN, 2})}), ElementsAre(IsNan()));
  EXPECT_THAT(run(Reduce{Combine::max, {0}}, {tensor({0}, {})}), ElementsAre(-INFINITY));
  EXPECT_THAT(run(Reduce{Combine::min, {0}}, {tensor({0}, {}, DataType::int8)}), ElementsAre(127));
}

TEST(Reference, Multiplies) {
  EXPECT_THAT(run(MatMul{}, {six(), tensor({3, 1}, {1, 10, 100})}), ElementsAre(321, 654));
  EXPECT_THAT(
      run(MatMul{}, {tensor({2, 1, 2}, {1, 2, 3, 4}), tensor({2, 2, 1}, {1, 10, 100, 1000})}),
      ElementsAre(21, 4300));
}

TEST(Reference, SlidesWindows) {
  const Literal row = tensor({1, 4, 1}, {1, 2, 3, 4});
  const Literal taps = tensor({1, 2, 1}, {1, 10});
  EXPECT_THAT(run(Conv{{{2}, {2}, {1}, {1}, {1}}, 1, {1}}, {row, taps}), ElementsAre(10, 32, 4));
  EXPECT_THAT(run(Conv{{{2}, {1}, {2}, {0}, {0}}, 1, {1}}, {row, taps}), ElementsAre(31, 42));
  EXPECT_THAT(run(Conv{{{2}, {1}, {1}, {0}, {0}}, 1, {2}}, {row, taps}),
              ElementsAre(1, 20, 2, 30, 3, 40));
  EXPECT_THAT(run(Conv{{{1}, {1}, {1}, {0}, {0}}, 2, {1}},
                  {tensor({1, 1, 4}, {1, 2, 3, 4}), tensor({2, 1, 2}, {1, 10, 100, 1000})}),
              ElementsAre(21, 4300));
  EXPECT_THAT(run(Pool{Combine::min, {{2}, {2}, {1}, {1}, {1}}}, {row}), ElementsAre(1, 2, 4));
}

TEST(Reference, Normalises) {
  EXPECT_THAT(run(Softmax{0}, {tensor({2, 2}, {0, 1000, std::log(3), 1000})}),
              is_near({0.25, 0.5, 0.75, 0.5}));
  EXPECT_THAT(run(Normalize{{0}, 3, true}, {tensor({2}, {4, 6})}), is_near({-0.5, 0.5}));
  EXPECT_THAT(run(Normalize{{0}, 0, false}, {tensor({2}, {1, 7})}), is_near({0.2, 1.4}));
}

TEST(Reference, Attends) {
  const std::vector<Literal> operands = {
      tensor({1, 1, 2, 1}, {2, 2}), tensor({1, 1, 2, 1}, {0, std::log(3)}),
      tensor({1, 1, 2, 1}, {4, 8}), tensor({1, 1, 2, 2}, {0, 0, -INFINITY, -INFINITY})};
  EXPECT_THAT(run(Attention{0.5, true}, operands), is_near({7, 0}));
  EXPECT_THAT(run(Attention{0.5, false}, operands), ElementsAre(DoubleNear(7, 1e-6), IsNan()));
}

TEST(Reference, RefusesAnInputOfAnotherType) {
  Graph graph;
  graph.inputs = {{"ids", graph.add(Input{0, DataType::int64, {2, 3}}, {})}};
  EXPECT_ERROR(reference::evaluate(graph, std::vector{six()}), "input 'ids' is float32");
}

}  // namespace
}  // namespace stoker::ir
