// FP16 that stays finite, and users' cases P1 to P4.

#include <cmath>

#include "base/log.h"
#include "check/tools/emulation.h"
#include "cuda/backend.h"
#include "engine/check/ranges.h"
#include "engine/model_state.h"
#include "engine/tensors.h"
#include "flow/perform.h"
#include "stoker/engine.h"
#include "support/compare.h"
#include "support/errors.h"
#include "support/random_graph.h"

namespace stoker::testing {
namespace {

using engine::Literals;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Floats = std::vector<double>;
using Layer = std::function<Value(Value)>;

/// `values`, repeated to fill the shape.
ir::Literal tiled(const Extents& shape, const Floats& values) {
  Floats all(ir::product(ir::to_shape(shape)).value());
  for (size_t i = 0; i < all.size(); ++i) all[i] = values[i % values.size()];
  return ir::Literal::from_floats(DataType::float32, shape, all);
}

ir::Literal scaled(const ir::Literal& x, double factor) {
  Floats values = x.floats();
  for (double& value : values) value *= factor;
  return ir::Literal::from_floats(x.type, x.shape, values);
}

bool is_finite(const ir::Literal& x) {
  return std::ranges::all_of(x.floats(), [](double value) { return std::isfinite(value); });
}

NamedTensors named(const ir::Graph& graph, const Literals& inputs) {
  NamedTensors tensors;
  for (const ir::Literal& x : inputs)
    tensors.add(graph.inputs[tensors.size()].name, engine::to_tensor(x));
  return tensors;
}

Value spelled_rms_norm(Value x) {
  return x / map(Function::sqrt, {mean(map(Function::pow, {x, scalar_like(x, 2)}), {-1}) + 1e-5});
}

/// The parameter is "cuda", or "emulated" for a GPU's rounding on the CPU.
class Fp16 : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (on_gpu() && gpu_count() == 0) GTEST_SKIP() << "no GPU";
    set_log_sink([this](Severity /*severity*/, std::string_view message) { log_ += message; });
  }
  void TearDown() override { set_log_sink({}); }

  static bool on_gpu() { return GetParam() == "cuda"; }
  static std::string device() { return on_gpu() ? "cuda" : "cpu"; }

  static Engine build_of(const ir::Graph& graph, const std::vector<Literals>& samples = {}) {
    BuildOptions options{.device = device(), .precision = Precision::fp16};
    for (const Literals& sample : samples) options.samples.push_back(named(graph, sample));
    return build(engine::make_model(graph), options);
  }

  static ir::Literal run(const Engine& engine, const Literals& inputs) {
    const ir::Graph& graph = engine.model().state().graph;
    if (!on_gpu()) return emulate_fp16(graph, inputs)[0];
    return engine::to_literal(engine.context().run(named(graph, inputs))[0]);
  }

  /// Only a GPU reports it, so the emulation must show that there is one.
  static void expect_overflow(const Engine& engine, const Literals& inputs, const char* words) {
    if (on_gpu()) {
      EXPECT_ERROR(run(engine, inputs), words);
    } else {
      EXPECT_FALSE(is_finite(run(engine, inputs)));
    }
  }

  static void expect_right(const Engine& engine, const Literals& inputs) {
    const ir::Literal expected = flow::evaluate(engine.model().state().graph, inputs)[0];
    EXPECT_EQ(difference(run(engine, inputs), expected, Precision::fp16), "");
  }

  /// `first` gives the tensor 'large', which overflows on large inputs, and `second` reads it.
  void check_large(const Shape& shape, const Layer& first, const Layer& second) {
    Network net;
    const Value x = net.normal(shape);
    net.begin_origin({"first", "Layer", "large"});
    const Value large = relu(first(x) * 200);
    net.begin_origin({"second", "Layer", "y"});
    net.output("y", second(large));
    const Literals usual = net.draw_inputs({});
    const Literals huge{scaled(usual[0], 1000)};
    const ir::Graph graph = net.finish();

    const Engine narrow = build_of(graph);
    EXPECT_THAT(log_, ::testing::Not(HasSubstr("32 bits")));
    expect_overflow(narrow, huge, "'large'");
    expect_right(narrow, usual);

    const std::string file = build_of(graph, {usual, huge}).serialize();
    EXPECT_THAT(log_, HasSubstr("keep 32 bits: 'large'"));
    const std::span bytes = std::as_bytes(std::span(file));
    expect_right(deserialize(bytes, {.device = device()}), huge);
    // Without a GPU, the wide steps must at least find kernels that compile.
    if (gpu_count() == 0 && cuda::has_compiler()) deserialize(bytes, {.target = "sm_90a"});
  }

  std::string log_;
};
INSTANTIATE_TEST_SUITE_P(, Fp16, ::testing::Values("emulated", "cuda"),
                         [](const auto& test) { return test.param; });

TEST_P(Fp16, P1_SpelledOutNormsSquareIn32Bits) {
  for (const bool centers : {false, true}) {
    Network net;
    Floats identity(64 * 64);
    for (size_t i = 0; i < identity.size(); i += 65) identity[i] = 1;
    const Value x = matmul(net.normal({4, 64}), constant(net, tiled({64, 64}, identity)));
    net.output("y", spelled_rms_norm(centers ? x - mean(x, {-1}) : x));
    EXPECT_THAT(run(build_of(net.finish()), {tiled({4, 64}, {300, -300})}).floats(),
                Pointwise(DoubleNear(1e-3), tiled({4, 64}, {1, -1}).floats()));
  }
}

/// Softmax(s + mask) for s = [-20, -19, -18, -17], alone or as the weights of an attention whose
/// values copy them to its first columns.
ir::Graph masked_softmax(bool in_attention, bool is_guarded) {
  Network net;
  const Value m = net.normal({1, 1, 1, 4});
  const Value q = net.normal({1, 1, 1, 16});
  const Value k = net.normal({1, 1, 4, 16});
  const Value v = net.normal({1, 1, 4, 16});
  const Value is_hidden = map(Function::equal, {m, scalar_like(m, 0)});
  const Value mask = is_guarded ? select(is_hidden, scalar_like(m, -INFINITY), scalar_like(m, 0))
                                : (scalar_like(m, 1) - m) * -3.4e38;
  Value weights = softmax(matmul(q, move_axis(k, -1, -2)) + mask, 3);
  if (is_guarded) weights = select(map(Function::is_nan, {weights}), scalar_like(m, 0), weights);
  net.output("y", in_attention ? matmul(weights, v) : weights);
  return net.finish();
}

TEST_P(Fp16, P2_HugeMasksAreAddedIn32Bits) {
  Floats identity(4 * 16), scores(16);
  for (int i = 0; i < 4; ++i) identity[17 * i] = 1, scores[i] = i - 20;
  const ir::Literal keys = tiled({1, 1, 4, 16}, identity);
  for (const bool in_attention : {false, true}) {
    for (const bool is_guarded : {false, true}) {
      const Engine engine = build_of(masked_softmax(in_attention, is_guarded));
      const auto weights = [&](const Floats& mask) {
        Floats y =
            run(engine, {tiled({1, 1, 1, 4}, mask), tiled({1, 1, 1, 16}, scores), keys, keys})
                .floats();
        y.resize(4);
        return y;
      };
      EXPECT_EQ(engine.steps(engine.typical_shapes()).back().summary.starts_with("Attention"),
                in_attention);
      EXPECT_THAT(weights({1, 1, 0, 0}), Pointwise(DoubleNear(1e-3), Floats{0.269, 0.731, 0, 0}));
      EXPECT_THAT(weights({0}), Each(DoubleNear(is_guarded ? 0 : 0.25, 1e-3)));
    }
  }
}

TEST_P(Fp16, P3_ALargeTensorStaysWideOrIsNamed) {
  Network net;
  const Value x = net.normal({1, 64});
  net.begin_origin({"first", "MatMul", "hidden"});
  const Value hidden = matmul(x, constant(net, tiled({64, 64}, {20})));
  net.begin_origin({"rest", "Layers", "y"});
  const Value second = matmul(hidden, constant(net, tiled({64, 64}, {0x1p-6})));
  net.output("y", join({spelled_rms_norm(hidden), second / 128000}, 0));
  const ir::Graph graph = net.finish();
  const Literals sample{tiled({1, 64}, {100})};
  expect_overflow(build_of(graph), sample, "tensor 'hidden' overflowed FP16");
  EXPECT_THAT(run(build_of(graph, {sample}), sample).floats(), Each(DoubleNear(1, 1e-3)));
  EXPECT_THAT(log_, HasSubstr("'hidden' (1.28e+05)"));
}

TEST_P(Fp16, P4_IsNotTheDefaultAndNeitherIsTf32) {
  Network net;
  net.output("y", matmul(net.normal({128, 256}), constant(net, tiled({256, 128}, {1}))));
  const ir::Graph graph = net.finish();
  const Engine engine = build(engine::make_model(graph), {.device = device()});
  const Tensor y = engine.context().run(named(graph, {tiled({128, 256}, {1 + 0x1p-12})}))[0];
  EXPECT_THAT(engine::to_literal(y).floats(), Each(256.0625));
}

Layer linear_to(int64_t features) {
  return [=](Value x) { return linear(x, features); };
}
Layer conv_to(int64_t channels, int64_t size) {
  return [=](Value x) { return conv(x, channels, {.size = size}); };
}

TEST_P(Fp16, LargeBetweenProducts) { check_large({70, 64}, linear_to(96), linear_to(32)); }
TEST_P(Fp16, LargeInOddRows) { check_large({5, 24}, linear_to(37), linear_to(3)); }
TEST_P(Fp16, LargeOnTheWayIntoAProduct) { check_large({9, 32}, std::identity(), linear_to(32)); }
TEST_P(Fp16, LargeBetweenConvolutions) {
  check_large({2, 9, 9, 32}, conv_to(32, 3), conv_to(32, 3));
}

TEST_P(Fp16, LargeBeforeAPool) {
  check_large({1, 16, 16, 3}, conv_to(32, 3),
              [](Value x) { return pool(Combine::max, x, {.size = 3, .stride = 2}); });
}

TEST_P(Fp16, LargeBeforeADepthwiseConvolution) {
  check_large({1, 28, 28, 16}, conv_to(96, 1), [](Value x) { return depthwise(x, {.size = 3}); });
}

TEST_P(Fp16, LargeBeforeANormAndAProduct) {
  check_large({16, 64}, linear_to(64), [](Value x) { return linear(layer_norm(x), 64); });
}

TEST_P(Fp16, LargeInAConcat) {
  check_large(
      {8, 32}, [](Value x) { return join({linear(x, 16), linear(sigmoid(x), 16)}, 1); },
      linear_to(8));
}

TEST_P(Fp16, LargeAsAnAttentionsValues) {
  check_large({1, 2, 20, 32}, linear_to(32), [](Value v) {
    const Value q = static_cast<Network&>(v.builder()).weights({1, 2, 20, 32});
    return v.builder().add(ir::Attention{0.1, false}, {q, q, v});
  });
}

TEST_P(Fp16, MadeUpInputsFindLargeWeightsAndResults) {
  Network net;
  const Value x = net.normal({8, 32});
  net.begin_origin({"first", "MatMul", "hidden"});
  const Value hidden = relu(matmul(x, net.weights({32, 32}, 1e5)));
  net.begin_origin({"second", "Gemm", "y"});
  net.output("y", linear(hidden, 8));
  const Literals inputs = net.draw_inputs({});
  const ir::Graph graph = net.finish();
  for (int round = 0; round < 2; ++round) {  // The second finds the answer in the cache.
    log_.clear();
    expect_right(build_of(graph), inputs);
    EXPECT_THAT(log_, ::testing::ContainsRegex("the weights for 'hidden' .*, 'hidden'"));
  }
}

TEST_P(Fp16, InfinitiesAndLargeValuesThatFitAreNoOverflow) {
  Network net;
  const Value product = linear(net.normal({8, 32}), 32);
  const Value offset = net.normal({8, 32});
  net.output("y", reduce(Combine::min, product + offset, {0}));
  const Literals inputs{net.draw_inputs({})[0], tiled({8, 32}, {-INFINITY, 6e4, -6e4, 6e4})};
  expect_right(build_of(net.finish()), inputs);
}

TEST_P(Fp16, AnInfinityHidesNoOverflowBesideIt) {
  Network net;
  const Value x = net.normal({8, 32});
  const Value offset = net.normal({8, 32});
  net.begin_origin({"first", "Layer", "large"});
  const Value large = linear(x, 32) + offset;
  net.begin_origin({"second", "Layer", "y"});
  net.output("y", reduce(Combine::min, large, {0}));
  const Literals inputs{net.draw_inputs({})[0], tiled({8, 32}, {-INFINITY, 7e4, 0, 0})};
  expect_overflow(build_of(net.finish()), inputs, "'large'");
}

TEST(Ranges, KeepRandomGraphsFiniteOnHugeInputs) {
  set_log_sink([](auto...) {});
  const auto are_finite = [](const Literals& tensors) {
    return std::ranges::all_of(tensors, is_finite);
  };
  int rescued = 0;
  const std::string fault = find_fault(100, [&](const RandomGraph& random) {
    ir::Graph graph = random.graph;
    for (ir::Node& node : graph.nodes) {
      node.origins = {static_cast<int>(graph.origins.size())};
      graph.origins.emplace_back();
    }
    Literals huge = random.inputs[0];
    for (ir::Literal& x : huge) x = x.type == DataType::float32 ? scaled(x, 1e5) : x;
    if (!are_finite(flow::evaluate(graph, huge)) || are_finite(emulate_fp16(graph, huge)))
      return "";
    ++rescued;
    const ir::Graph marked = engine::with_wide_origins(graph, {&huge, 1}, 1);
    return are_finite(emulate_fp16(marked, huge)) ? "" : "an output is not finite";
  });
  set_log_sink({});
  EXPECT_EQ(fault, "");
  EXPECT_GT(rescued, 0);
}

TEST(Samples, AreTakenRowByRowIfTheModelFixesItsBatch) {
  Network net;
  net.begin_origin({"first", "Gemm", "y"});
  net.output("y", linear(net.normal({1, 8}), 8));
  const ir::Graph graph = net.finish();
  BuildOptions options{.device = "cpu", .precision = Precision::fp16, .max_batch = 2};
  Floats rows(16, 1);
  rows.back() = 1e5;
  options.samples = {named(graph, {tiled({2, 8}, rows)})};
  EXPECT_TRUE(build(engine::make_model(graph), options).model().state().graph.origins[0].is_wide);
  options.max_batch = 1;
  EXPECT_ERROR(build(engine::make_model(graph), options), "'x0'");
}

}  // namespace
}  // namespace stoker::testing
