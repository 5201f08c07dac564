#include "builder/rebuild.h"
#include "cpu/backend.h"
#include "engine/check/self_check.h"
#include "engine/model_state.h"
#include "engine/tensors.h"
#include "stoker/log.h"
#include "support/errors.h"
#include "support/random_graph.h"

namespace stoker::testing {
namespace {

using engine::Literals;
using Tamper = std::function<Value(Value result)>;

/// An engine on the CPU whose kernel for the node named "planted" passes its result through
/// `tamper`.
class Planted {
 public:
  Planted(ir::Graph graph, ir::Sizes sizes, Tamper tamper, Precision claimed = Precision::fp32)
      : graph_(std::move(graph)),
        sizes_(std::move(sizes)),
        tamper_(std::move(tamper)),
        executable_(compile(graph_)),
        comparison_{graph_, claimed,
                    [this](const ir::Graph& part, const Literals& inputs) {
                      return engine::run_once(*backend_, *compile(part), part, sizes_, inputs);
                    },
                    engine::plain_evaluation(1), *executable_} {}

  void check() const { engine::check_build(comparison_, *backend_, sizes_); }

  std::optional<Divergence> divergence() const {
    const Literals inputs = engine::plausible_inputs(graph_, sizes_);
    return find_divergence(comparison_, inputs, comparison_.engine(graph_, inputs),
                           engine::likely_error(graph_, comparison_.precision));
  }

 private:
  std::unique_ptr<program::Executable> compile(const ir::Graph& part) const {
    const ir::Graph tampered = ir::rebuild(part, [&](ir::NodeId id, Value copy) {
      const ir::Node& node = part[id];
      const bool chosen = node.as<ir::MatMul>() != nullptr && !node.origins.empty() &&
                          part.origins[node.origins.front()].name == "planted";
      return chosen ? tamper_(copy) : copy;
    });
    return backend_->compile(passes::optimize(tampered), sizes_, {});
  }

  std::unique_ptr<program::Backend> backend_ = cpu::make_backend(Precision::fp32, 1);
  ir::Graph graph_;
  ir::Sizes sizes_;
  Tamper tamper_;
  std::unique_ptr<program::Executable> executable_;
  engine::Comparison comparison_;
};

/// Residual layers with leaky activations, whose fourth is "planted", and then `head`.
ir::Graph layers(const Tamper& head = std::identity()) {
  Network net;
  Value x = net.normal({net.symbol("batch"), 32});
  for (const char* name : {"a", "b", "c", "planted", "e", "f", "g"}) {
    net.begin_origin({name, "Gemm"});
    const Value y = linear(x, 32);
    x = x + select(map(Function::less, {y, scalar_like(y, 0)}), y * 0.1, y);
  }
  net.begin_origin({"head", "Head"});
  net.output("y", head(x));
  return net.finish();
}

/// Drops the last element of an axis, as a kernel with a wrong bound would.
Tamper losing_last(int axis) {
  return [axis](Value y) {
    const Value place = iota(y.builder(), y.dim(axis));
    const Value kept = map(Function::less, {place, dim_value(y.builder(), y.dim(axis) - 1)});
    return y * unsqueeze(cast(kept, y.element()), 1 - axis);
  };
}

TEST(SelfCheck, NamesTheNodeAndStepOfAWrongKernel) {
  EXPECT_ERROR(Planted(layers(), {2}, losing_last(1)).check(), "Gemm 'planted' (step 3, MatMul");
}

TEST(SelfCheck, SeesTheLastRowOfALargeBatch) {
  EXPECT_ERROR(Planted(layers(), {64}, losing_last(0)).check(), "Gemm 'planted'");
}

TEST(SelfCheck, SeesThroughADiscreteOutput) {
  const auto whole = [](Value x) { return cast(x * 100, DataType::int32); };
  EXPECT_ERROR(Planted(layers(whole), {3}, losing_last(1)).check(), "Gemm 'planted'");
}

TEST(SelfCheck, AcceptsAModelThatMixesItsRows) {
  const auto mixed = [](Value x) { return x + reduce(Combine::sum, x, {0}); };
  EXPECT_NO_THROW(Planted(layers(mixed), {16}, std::identity()).check());
}

TEST(SelfCheck, BlamesRoundingForFlipsCancellationAndOverflow) {
  const auto to_half = [](Value y) { return cast(cast(y, DataType::float16), DataType::float32); };
  const auto flips = [](Value x) { return cast(x * 1e4, DataType::int32); };
  const auto cancels = [](Value x) { return map(Function::sin, {x * 1e4}); };
  for (const Tamper& head : std::vector<Tamper>{flips, cancels}) {
    const Planted engine(layers(head), {3}, to_half, Precision::fp16);
    const std::optional<Divergence> found = engine.divergence();
    ASSERT_TRUE(found);
    EXPECT_EQ(found->node, "Head 'head'");
    EXPECT_NO_THROW(engine.check());
  }

  Network net;
  const Value large = net.normal({4, 32}) * 1e6;
  net.begin_origin({"planted", "MatMul"});
  net.output("y", matmul(large, net.weights({32, 8})));
  const auto narrow_operand = [&](Value y) { return matmul(to_half(y.operand(0)), y.operand(1)); };
  EXPECT_NO_THROW(Planted(net.finish(), {}, narrow_operand, Precision::fp16).check());
}

TEST(SelfCheck, OnTheCpuShrinksALargeShape) {
  Network net;
  net.output("y", conv(relu(conv(net.normal({net.symbol("batch"), 28, 28, 64}), 64)), 64));
  const Profile large{{"x0", ShapeRange::exactly({1 << 16, 28, 28, 64})}};
  std::string log;
  set_log_sink([&](Severity /*severity*/, std::string_view message) { log += message; });
  build(engine::make_model(net.finish()), {.device = "cpu", .profiles = {large}, .threads = 1});
  set_log_sink({});
  EXPECT_THAT(log, ::testing::HasSubstr("Checking at the sizes 3,"));
  EXPECT_THAT(log, ::testing::Not(::testing::HasSubstr("too large")));
}

TEST(SelfCheck, CoversAModelWhoseDataDecidesASize) {
  Network net;
  const Dim count = net.measure(net.integers({}, DataType::int64, 0, 9));
  net.output("y", linear(broadcast(net.normal({1, 8}), {count, 8}) +
                             unsqueeze(cast(iota(net, count), DataType::float32), 1),
                         8));
  const Model model = engine::make_model(net.finish());
  ASSERT_TRUE(has_control(model.state().graph));
  std::string phases;
  build(model,
        {.device = "cpu", .progress = [&](std::string_view phase, auto...) { phases += phase; }});
  EXPECT_THAT(phases, ::testing::HasSubstr("checking"));
}

TEST(SelfCheck, RaisesNoFalseAlarmOnRandomGraphs) {
  const std::string fault = find_fault(100, [](const RandomGraph& random) {
    for (const Precision precision : {Precision::fp32, Precision::bf16}) {
      build(engine::make_model(random.graph),
            {.device = "cpu", .precision = precision, .threads = 1});
    }
    return std::string();
  });
  EXPECT_EQ(fault, "");
}

TEST(FirstDivergence, IsTheFirstNodePastTheTolerance) {
  Network net;
  net.begin_origin({"exact", "Neg"});
  const Value x = -net.normal({50, 50});
  net.begin_origin({"rounded", "Erf"});
  const Value y = map(Function::erf, {x});
  net.begin_origin({"later", "Abs"});
  net.output("y", map(Function::abs, {y}));
  const NamedTensors inputs{{"x0", engine::to_tensor(net.draw_inputs({})[0])}};
  const Engine built = build(engine::make_model(net.finish()), {.device = "cpu", .threads = 1});

  EXPECT_FALSE(built.first_divergence(inputs, 1e-5));
  const std::optional<Divergence> found = built.first_divergence(inputs, 1e-12);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->node, "Erf 'rounded'");
  EXPECT_NEAR(found->range.first, -1, 1e-2);
  EXPECT_NEAR(found->expected_range.second, 1, 1e-2);
  EXPECT_TRUE(found->is_rounding);
}

}  // namespace
}  // namespace stoker::testing
