// What only the CPU back end has: tilings that follow the number of threads, its own vector
// functions, and contexts that pack weights at the same time.

#include <gtest/gtest.h>

#include <cmath>
#include <future>

#include "backend/trial.h"
#include "cpu/backend.h"
#include "reference/evaluate.h"
#include "support/dice.h"
#include "support/random_graph.h"

namespace stoker::testing {
namespace {

Literals run(program::Backend& backend, const ir::Graph& graph, const Literals& inputs) {
  const auto executable = backend.compile(graph, {}, {});
  return Trial(backend, *executable, *backend.make_workspace(), graph, {}, inputs).run(0xFF);
}

/// A convolution or a pool of any geometry, on a slice of a wider tensor. None if it is too costly.
Value random_window(Dice& dice, Network& net) {
  const int axes = dice.one_of({1, 2, 2, 2, 3});
  const bool common = dice.below(3) == 0;
  const bool pools = dice.below(6) == 0;
  const int64_t groups = common || pools ? 1 : dice.one_of({1, 1, 2, 5, 24});
  const auto width = [&] {
    return groups > 2 ? dice.one_of({1, 1, 4}) : dice.one_of({1, 3, 16, 21, 70, 130});
  };
  const int64_t depth = width();
  const int64_t features = groups * width();

  ir::Conv op{.groups = groups};
  Shape shape = {1 + dice.below(3)};
  Extents weights = {features};
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = common ? 3 : dice.one_of({1, 1, 2, 3, 5});
    const int64_t dilation = common ? 1 : dice.one_of({1, 1, 2, 3});
    op.window.size.push_back(size);
    op.window.dilation.push_back(dilation);
    op.window.stride.push_back(common ? 1 : dice.one_of({1, 1, 2, 3}));
    op.window.before.emplace_back(dice.one_of<int64_t>({0, size / 2, dice.below(7)}));
    op.window.after.emplace_back(dice.one_of<int64_t>({0, size / 2, dice.below(7)}));
    op.spread.push_back(common ? 1 : dice.one_of({1, 1, 1, 1, 2, 3, 4}));
    const int64_t padding = (op.window.before.back() + op.window.after.back()).value();
    shape.emplace_back(std::max<int64_t>((size - 1) * dilation + 1 - padding, 1) +
                       dice.below(dice.one_of({2, 40 / axes, 120 / axes})));
    weights.push_back(size);
  }
  weights.push_back(depth);
  const int64_t skipped = dice.one_of({0, 0, 3});
  shape.emplace_back(groups * depth + skipped);
  if (ir::product(shape).value() > 100'000) return {};

  const Value x = slice(net.normal(shape), -1, skipped, groups * depth);
  if (pools) return net.add(ir::Pool{dice.one_of({Combine::max, Combine::sum}), op.window}, {x});
  const int64_t terms = ir::product(ir::to_shape(weights)).value() / features;
  const Value y = net.add(op, {x, net.weights(weights, 1 / std::sqrt(terms))});
  if (ir::product(y.shape()).value() * (terms + 50) > 20'000'000) return {};
  return dice.flip() ? y : clip(biased(y), -1, 1);
}

TEST(Cpu, WindowsOfAnyGeometryOnAnyThreads) {
  for (uint32_t seed = 0; seed < 400; ++seed) {
    Dice dice(seed);
    Network net;
    const Value y = random_window(dice, net);
    if (!y) continue;
    net.output("y", y);
    const Literals inputs = net.draw_inputs({});
    const ir::Graph graph = net.finish();
    const Precision precision = dice.below(4) == 0 ? Precision::bf16 : Precision::fp32;
    const auto backend = cpu::make_backend(precision, dice.one_of({1, 2, 3, 8}));
    ASSERT_EQ(
        difference(run(*backend, graph, inputs), reference::evaluate(graph, inputs), precision), "")
        << "seed " << seed << ", " << backend->name() << '\n'
        << text(graph);
  }
}

TEST(Cpu, DepthwiseWindowsAtEachEdge) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Dice dice(seed);
    Network net;
    Shape shape = {1 + dice.below(2), 7 + dice.below(40), dice.one_of({1, 16, 37})};
    if (dice.below(4) > 0) shape.insert(shape.begin() + 1, 7 + dice.below(30));
    const Square square{.size = dice.one_of({3, 5, 7}),
                        .stride = 1 + dice.below(2),
                        .before = dice.below(9),
                        .after = dice.below(9)};
    const Value y = depthwise(net.normal(shape), square);
    net.output("y", dice.flip() ? y : relu(y));
    const Literals inputs = net.draw_inputs({});
    const ir::Graph graph = net.finish();
    const auto backend = cpu::make_backend(Precision::fp32, dice.one_of({1, 8}));
    EXPECT_EQ(backend->compile(graph, {}, {})->describe(0), "depthwise");
    ASSERT_EQ(difference(run(*backend, graph, inputs), reference::evaluate(graph, inputs),
                         Precision::fp32),
              "")
        << text(graph);
  }
}

TEST(Cpu, UnfoldsSmallImagesUnderLargeWeights) {
  const std::vector<std::pair<Shape, Square>> layers = {
      {{3, 40, 420}, {.size = 5, .stride = 2, .before = 3}},
      {{3, 7, 6, 240}, {.size = 3, .stride = 2, .dilation = 2}},
      {{2, 3, 4, 5, 80}, {.size = 3, .after = 0}}};
  for (const auto& [shape, square] : layers) {
    Network net;
    net.output("y", relu(conv(net.normal(shape), 130, square)));
    const Literals inputs = net.draw_inputs({});
    const ir::Graph graph = net.finish();
    const auto backend = cpu::make_backend(Precision::fp32, 8);
    EXPECT_TRUE(backend->compile(graph, {}, {})->describe(0).starts_with("unfolded"));
    EXPECT_EQ(difference(run(*backend, graph, inputs), reference::evaluate(graph, inputs),
                         Precision::fp32),
              "");
  }
}

/// The largest error of a function from -100 to 100, relative to the sum of `floor` and the result.
double worst_error(Function function, double floor) {
  std::vector<double> points;
  for (int i = 0; i < 20'000; ++i) points.push_back((i % 2 == 0 ? 100 : -100) * std::pow(0.999, i));
  Network net;
  net.output("y", map(function, {net.repeating({std::ssize(points)}, DataType::float32, points)}));
  const Literals inputs = net.draw_inputs({});
  const ir::Graph graph = net.finish();
  const auto got = run(*cpu::make_backend(Precision::fp32, 1), graph, inputs)[0].floats();
  const auto wanted = reference::evaluate(graph, inputs)[0].floats();
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const double error =
        got[i] == wanted[i] ? 0 : std::abs(got[i] - wanted[i]) / (std::abs(wanted[i]) + floor);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

TEST(Cpu, VectorFunctionsAreAccurate) {
  constexpr double kSmallest = 1e-37;
  EXPECT_LT(worst_error(Function::exp, kSmallest), 5e-7);
  EXPECT_LT(worst_error(Function::tanh, kSmallest), 5e-7);
  EXPECT_LT(worst_error(Function::erf, kSmallest), 5e-7);
  EXPECT_LT(worst_error(Function::sigmoid, 1e-6), 2e-6);
  EXPECT_LT(worst_error(Function::silu, 1e-6), 2e-6);
  // The definitions cancel in their tails, so only an absolute error means anything there.
  EXPECT_LT(worst_error(Function::gelu, 1), 5e-7);
  EXPECT_LT(worst_error(Function::gelu_tanh, 1), 5e-7);
}

TEST(Cpu, ContextsBindAndRunAtOnce) {
  constexpr int kContexts = 4;
  Network net;
  const Dim side = net.symbol("side");
  net.output("y", linear(relu(conv(net.normal({1, side, side, 16}), 80, {.size = 3})), 8));
  const std::vector<ir::Sizes> sizes = {{2}, {17}, {9}, {24}};
  std::vector<Literals> inputs;
  for (const ir::Sizes& each : sizes) inputs.push_back(net.draw_inputs(each));
  const ir::Graph graph = net.finish();
  const auto backend = cpu::make_backend(Precision::fp32, 2);
  const auto executable = backend->compile(graph, sizes[0], {});

  std::vector<std::future<Literals>> contexts;
  for (int i = 0; i < kContexts; ++i) {
    contexts.push_back(std::async(std::launch::async, [&] {
      const auto workspace = backend->make_workspace();
      Literals outputs;
      for (size_t j = 0; j < sizes.size(); ++j) {
        outputs.push_back(
            Trial(*backend, *executable, *workspace, graph, sizes[j], inputs[j]).run(0xFF)[0]);
      }
      return outputs;
    }));
  }
  Literals expected;
  for (const Literals& each : inputs) expected.push_back(reference::evaluate(graph, each)[0]);
  const Literals first = contexts[0].get();
  EXPECT_EQ(difference(first, expected, Precision::fp32), "");
  for (int i = 1; i < kContexts; ++i) EXPECT_TRUE(contexts[i].get() == first);
}

}  // namespace
}  // namespace stoker::testing
