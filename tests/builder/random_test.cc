// The builder's rules against the reference. The graphs are made without a Builder, from the
// primitives that it simplifies, on integers, so that the results must be equal.

#include <gtest/gtest.h>

#include <numeric>

#include "builder/rebuild.h"
#include "ir/axes.h"
#include "reference/evaluate.h"
#include "support/dice.h"

namespace stoker::testing {
namespace {

using namespace ir;

constexpr int64_t kLargestSize = 5;

class RawGraph {
 public:
  explicit RawGraph(uint32_t seed) : dice_(seed) {
    graph_.symbols = {"n"};
    graph_.inputs = {{"x", graph_.add(Input{0, DataType::int64, {kN, 2, 6}}, {})}};
    NodeId x = source();
    for (int steps = 2 + dice_.below(8); steps > 0; --steps) {
      const NodeId next = step(x);
      const Shape& shape = graph_[next].type.shape;
      if (shape.size() <= 5 && product(shape).evaluate({kLargestSize}) <= 2000) x = next;
      graph_.outputs.push_back({"y", x});
    }
  }

  const Graph& graph() const { return graph_; }

 private:
  inline static const Dim kN = Dim::symbol(0);

  Shape shape_of(NodeId x) const { return graph_[x].type.shape; }

  NodeId numbers(std::vector<int64_t> shape, int low, int high) {
    std::vector<int64_t> values(product(to_shape(shape)).value());
    for (int64_t& value : values) value = low + dice_.below(high - low + 1);
    return graph_.add(Constant{Literal::from_integers(DataType::int64, shape, values)}, {});
  }

  NodeId size() {
    const Dim value = dice_.one_of<Dim>({kN, kN - 3, floor_div(kN, 2), 2 - kN * kN});
    return graph_.add(Reshape{{1}}, {graph_.add(DimValue{value}, {})});
  }

  NodeId source() {
    switch (dice_.below(5)) {
      case 0: return graph_.add(Iota{dice_.one_of<Dim>({kN, 6})}, {});
      case 1: return graph_.add(Concat{0}, {size(), numbers({2}, -2, 2), size()});
      case 2: return numbers({2, 3}, -3, 3);
      default: return graph_.inputs[0].node;
    }
  }

  /// Another value of x's shape.
  NodeId like(NodeId x) {
    const Shape shape = shape_of(x);
    if (dice_.below(4) == 0) return graph_.add(Map{Function::neg}, {x});
    const NodeId one = dice_.flip() ? numbers({1}, -1, 2) : size();
    return graph_.add(Broadcast{shape}, {graph_.add(Reshape{Shape(shape.size(), 1)}, {one})});
  }

  NodeId slice(NodeId x, int axis, const Dim& start, const Dim& count, int64_t step) {
    Slice op{Shape(shape_of(x).size(), 0), shape_of(x),
             std::vector<int64_t>(shape_of(x).size(), 1)};
    op.starts[axis] = start;
    op.shape[axis] = count;
    op.steps[axis] = step;
    return graph_.add(op, {x});
  }

  NodeId arithmetic(NodeId x) {
    using enum Function;
    const NodeId y = like(x);
    const std::vector<NodeId> pair = dice_.flip() ? std::vector{x, y} : std::vector{y, x};
    if (dice_.flip())
      return graph_.add(Map{dice_.one_of({add, sub, mul, div, rem, min, max})}, pair);
    const NodeId test = graph_.add(Map{dice_.one_of({less, less_equal, equal})}, pair);
    if (dice_.flip()) return graph_.add(Cast{DataType::int64}, {test});
    return graph_.add(Map{select}, {x, like(x), test});
  }

  NodeId indices(const Dim& extent) {
    const int least = extent.is_constant() ? static_cast<int>(extent.value()) : 1;
    const NodeId all = graph_.add(Iota{extent}, {});
    switch (dice_.below(4)) {
      case 0: return numbers({dice_.one_of({1, 2, 3})}, -least, least - 1);
      case 1: return graph_.add(Broadcast{{kN, 2}}, {numbers({1, 2}, -least, least - 1)});
      case 2: return slice(all, 0, extent - 1, ceil_div(extent, 2), -2);
      default: return graph_.add(Reshape{{1, extent}}, {all});
    }
  }

  NodeId step(NodeId x) {
    Shape shape = shape_of(x);
    const int axis = dice_.below(std::ssize(shape));
    const Dim extent = shape[axis];
    const Dim half = ceil_div(extent, 2);
    switch (dice_.below(12)) {
      case 0: return graph_.add(Transpose{dice_.permutation(static_cast<int>(shape.size()))}, {x});
      case 1:
        return graph_.add(Reshape{pick(shape, dice_.permutation(static_cast<int>(shape.size())))},
                          {x});
      case 2: {
        shape.insert(shape.begin() + axis, 1);
        const NodeId lifted = graph_.add(Reshape{shape}, {x});
        shape[axis] = dice_.one_of<Dim>({1, 2, kN});
        return graph_.add(Broadcast{shape}, {lifted});
      }
      case 3:
        if (axis == 0) return x;
        shape[axis - 1] = shape[axis - 1] * extent;
        shape.erase(shape.begin() + axis);
        return graph_.add(Reshape{shape}, {x});
      case 4: return slice(x, axis, dice_.flip() ? 0 : extent - half, half, 1);
      case 5:
        return dice_.flip() ? slice(x, axis, 0, half, 2) : slice(x, axis, extent - 1, half, -2);
      case 6: return graph_.add(Concat{axis}, {like(x), x});
      case 7:
        return graph_.add(Concat{axis},
                          {slice(x, axis, 0, half, 1), slice(x, axis, half, extent - half, 1)});
      case 8: return graph_.add(Gather{axis}, {x, indices(extent)});
      case 9: return graph_.add(Reduce{dice_.one_of({Combine::sum, Combine::max}), {axis}}, {x});
      default: return arithmetic(x);
    }
  }

  Dice dice_;
  Graph graph_;
};

TEST(RandomGraphs, TheBuilderKeepsEveryValue) {
  for (uint32_t seed = 0; seed < 1500; ++seed) {
    const Graph raw = RawGraph(seed).graph();
    const Graph built = rebuild(raw, [](NodeId /*id*/, Value copy) { return copy; });
    verify(built);
    for (const int64_t size : {int64_t{1}, int64_t{2}, kLargestSize}) {
      std::vector<int64_t> values(size * 12);
      std::iota(values.begin(), values.end(), -7);
      const std::vector inputs = {Literal::from_integers(DataType::int64, {size, 2, 6}, values)};
      const std::vector<Literal> expected = reference::evaluate(raw, inputs);
      ASSERT_TRUE(reference::evaluate(built, inputs) == expected &&
                  reference::evaluate(substitute(raw, Shape{size}), inputs) == expected)
          << "seed " << seed << ", size " << size << '\n'
          << text(raw) << text(built);
    }
  }
}

}  // namespace
}  // namespace stoker::testing
