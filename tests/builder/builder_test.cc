#include <gmock/gmock.h>

#include "ir/bind.h"
#include "support/errors.h"
#include "support/network.h"

namespace stoker::testing {
namespace {

using namespace ir;

class Building : public ::testing::Test {
 protected:
  Value integers(std::vector<int64_t> values) { return dim_values(net_, to_shape(values)); }
  Value shape_of(Value x) { return dim_values(net_, x.shape()); }

  void bind(const std::vector<Extents>& shapes) { bind_symbols(net_.finish(), shapes); }

  Network net_;
  const Dim n_ = net_.symbol("n");
  const Dim m_ = net_.symbol("m");
  const Value x_ = net_.normal({n_, m_, 8});
};

TEST_F(Building, RepeatsAndIdentitiesAddNothing) {
  EXPECT_EQ(relu(x_ + 1), relu(scalar_like(x_, 1) + x_));
  EXPECT_EQ((x_ * 1 + 0) / 1 - 0, x_);
  EXPECT_EQ(select(scalar(net_, DataType::boolean, 0), -x_, x_), x_);
  EXPECT_EQ(cast(cast(x_, DataType::float64), DataType::float32), x_);
  EXPECT_NE(cast(cast(x_, DataType::float16), DataType::float32), x_);
  EXPECT_NE(x_ * 0, broadcast(scalar_like(x_, 0), x_.shape())) << "a NaN must stay";
}

TEST_F(Building, ASmallModelFoldsOnlySoManyLargeConstants) {
  Value y = cast(iota(net_, 1 << 21), DataType::float32);
  EXPECT_NE(y.as<Constant>(), nullptr);
  for (int i = 0; i < 10; ++i) y = y + 1;
  EXPECT_EQ(y.as<Constant>(), nullptr);
  EXPECT_EQ(net_.literal(y)->as<float>()[5], 15);
}

TEST_F(Building, ViewsCompose) {
  EXPECT_EQ(move_axis(move_axis(x_, 0, 2), 2, 0), x_);
  EXPECT_EQ(reshape(reshape(x_, {n_ * m_ * 8}), x_.shape()), x_);
  EXPECT_EQ(slice(slice(x_, 2, 7, 8, -1), 2, 1, 3, 2), slice(x_, 2, 6, 3, -2));
  EXPECT_EQ(move_axis(unsqueeze(x_, 0), 0, 2), unsqueeze(x_, 2));
}

TEST_F(Building, SlicesAndConcatsUndoEachOther) {
  EXPECT_EQ(join({slice(x_, 2, 0, 3), slice(x_, 2, 3, 5)}, 2), x_);
  const Value y = relu(x_);
  const Value all = join({x_, y, -x_}, 1);
  EXPECT_EQ(slice(all, 1, m_, m_), y);
  EXPECT_EQ(slice(all, 1, 0, m_ * 2), join({x_, y}, 1));
}

TEST_F(Building, ASliceOfAVeryLongChainKeepsTheStackSmall) {
  Value chain = x_;
  for (int i = 0; i < 20000; ++i) chain = join({chain, x_}, 2);
  EXPECT_EQ(slice(chain, 2, 0, 8).shape(), x_.shape());
}

TEST_F(Building, ShapeArithmeticBecomesDims) {
  const Value sizes = cast(shape_of(x_), DataType::int32);
  const Value swapped = gather(sizes, integers({1, 0, 2}), 0);
  EXPECT_EQ(net_.dims(swapped * sizes / 2),
            Shape({floor_div(n_ * m_, 2), floor_div(n_ * m_, 2), 32}));
  EXPECT_EQ(net_.dims(reduce(Combine::product, sizes, {0})), Shape({n_ * m_ * 8}));

  const Value wanted = join({slice(shape_of(x_), 0, 0, 1), integers({-1})}, 0);
  const Value is_kept = map(Function::equal, {wanted, scalar_like(wanted, -1)});
  EXPECT_EQ(net_.dims(select(is_kept, scalar_like(wanted, 1), wanted)), Shape({n_, 1}));
}

TEST_F(Building, SizesMayPassThroughFloatsWhileTheyAreExact) {
  const Value size = cast(dim_value(net_, m_), DataType::float32);
  EXPECT_EQ(net_.dims(cast(size * 1.5, DataType::int64)), Shape({floor_div(m_ * 3, 2)}));
  EXPECT_EQ(net_.dims(cast(map(Function::ceil, {size / 7}), DataType::int64)),
            Shape({ceil_div(m_, 7)}));
  EXPECT_EQ(net_.dims(cast(size * 0.1, DataType::int64)), std::nullopt);
  EXPECT_EQ(net_.dims(cast(size / 7 * 7, DataType::int64)), std::nullopt);
}

TEST_F(Building, WorkIsDoneBeforeABroadcast) {
  const Value mask = broadcast(net_.normal({n_, 1, 8}), x_.shape());
  EXPECT_EQ(unbroadcast(relu(mask * 2)).shape(), Shape({n_, 1, 8}));
  const Value sum = broadcast(net_.weights({8}), {1 << 20, 1 << 20, 8}) + 1;
  ASSERT_NE(unbroadcast(sum).as<Constant>(), nullptr);
  EXPECT_EQ(unbroadcast(sum).shape(), Shape({1, 1, 8}));
}

TEST_F(Building, AMaskThatRepeatsIsStoredOnce) {
  const Value positions = reshape(iota(net_, 300), {3, 100});
  const Value columns = map(Function::rem, {positions, scalar_like(positions, 100)});
  EXPECT_EQ(columns, broadcast(iota(net_, 100), {3, 100}));
}

TEST_F(Building, ViewsOfWeightsAreNotCopied) {
  const Value weights = net_.weights({64, 32});
  const Value turned = transpose(weights, {1, 0});
  EXPECT_EQ(under_views(turned), weights);
  EXPECT_EQ(net_.literal(turned)->floats()[1], net_.literal(weights)->floats()[32]);
  EXPECT_EQ(reshape(weights, {2048}).as<Constant>()->value.bytes.data,
            weights.as<Constant>()->value.bytes.data);
}

TEST_F(Building, PositionsAreNeverNegative) {
  const Value positions = unsqueeze(iota(net_, m_), 1);
  EXPECT_EQ(net_.uniform(map(Function::less_equal, {scalar_like(positions, 0), positions})), 1);
  EXPECT_EQ(net_.uniform(map(Function::less, {positions, dim_value(net_, n_)})), std::nullopt);
}

TEST_F(Building, AGatherOfPositionsIsASliceWithACondition) {
  const Value table = net_.weights({512, 8});
  const Value rows = gather(table, iota(net_, m_) + 2, 0);
  EXPECT_EQ(rows, slice(table, 0, 2, m_));
  EXPECT_EQ(gather(x_, scalar(net_, DataType::int64, -1), 2), squeeze(slice(x_, 2, 7, 1), 2));
  EXPECT_NO_THROW(bind({{1, 510, 8}}));
  EXPECT_ERROR(bind({{1, 511, 8}}), "an index must be in range");
}

TEST_F(Building, SymbolsThatMustMatchAreUnified) {
  net_.output("y", x_ + net_.normal({net_.symbol("k"), 1, net_.symbol("c")}));
  const Graph graph = net_.finish();
  EXPECT_EQ(graph[graph.inputs[1].node].type.shape, Shape({n_, 1, 8}));
  EXPECT_TRUE(graph.conditions.empty());
  EXPECT_EQ(graph.size(), 4) << text(graph);
}

TEST_F(Building, WhatCannotBeProvedIsCheckedAtBindAndNamesItsNode) {
  net_.begin_origin({"fold", "Reshape"});
  reshape(x_, {n_, floor_div(m_, 3), 24});
  EXPECT_NO_THROW(bind({{2, 6, 8}}));
  EXPECT_ERROR(bind({{2, 7, 8}}), "keep the number of elements at Reshape node 'fold'");
}

TEST_F(Building, WhatCanNeverFitThrowsAtOnce) {
  EXPECT_ERROR(x_ + net_.weights({7}), "cannot be broadcast");
  EXPECT_ERROR(matmul(x_, net_.weights({7, 2})), "cannot be multiplied");
  EXPECT_ERROR(squeeze(x_, 3), "no axis 3");
  EXPECT_ERROR(net_.require(Condition::Kind::at_most, n_ + 1, n_, "it must fit"), "it must fit");
}

TEST_F(Building, FinishingDropsWhatNoOutputNeeds) {
  sigmoid(x_);
  net_.normal({1});
  net_.output("y", relu(x_));
  EXPECT_EQ(net_.finish().size(), 3);
}

}  // namespace
}  // namespace stoker::testing
