// The fuser and each back end against the reference, on random graphs.

#include <gtest/gtest.h>

#include "backend/interpreter.h"
#include "backend/trial.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "reference/evaluate.h"
#include "support/dice.h"
#include "support/random_graph.h"

namespace stoker::testing {
namespace {

/// Each is a test of its own, so that they can run side by side.
constexpr int kShards = 8;

/// Which executables are tried: one for open shapes at every size, or one for a single size.
enum class Shapes : uint8_t { open, fixed };

/// Compiling for a GPU takes nearly all the time, so there each graph gets one executable.
Shapes either(const RandomGraph& random) {
  return random.graph.size() % 2 == 0 ? Shapes::open : Shapes::fixed;
}

std::unique_ptr<program::Executable> compile(program::Backend& backend, const RandomGraph& random,
                                             Shapes shapes) {
  const ir::Graph open = passes::optimize(random.graph);
  if (shapes == Shapes::open) return backend.compile(open, random.sizes[0], {});
  const ir::Sizes& sizes = random.sizes[random.graph.size() / 2 % random.sizes.size()];
  return backend.compile(passes::specialize(open, ir::to_shape(sizes)), sizes, {});
}

std::string check(program::Backend& backend, Precision precision, const RandomGraph& random,
                  Shapes shapes) {
  const auto executable = compile(backend, random, shapes);
  const auto workspace = backend.make_workspace();
  for (size_t i = 0; i < random.sizes.size(); ++i) {
    const ir::Sizes& sizes = random.sizes[i];
    if (shapes == Shapes::fixed ? sizes != executable->program().typical : !executable->fits(sizes))
      continue;
    Trial trial(backend, *executable, *workspace, random.graph, sizes, random.inputs[i]);
    const Literals first = trial.run(0xFF);
    std::string fault =
        difference(first, reference::evaluate(random.graph, random.inputs[i]), precision);
    if (fault.empty() && trial.run(0x7B) != first) fault = "a second run gave other bits";
    if (!fault.empty())
      return fmt::format("{}, at sizes {}{}", fault, ir::text(ir::to_shape(sizes)),
                         steps_of(*executable));
  }
  return {};
}

/// The strictest rules that a GPU may set, varied by `seed`.
program::FusionRules varied_rules(uint32_t seed) {
  Dice dice(seed);
  const bool accepts = dice.below(4) != 0;
  const bool computes = dice.flip();
  return {.accepts = [=](const ir::Op& /*op*/, auto /*operands*/) { return accepts; },
          .computes_operand =
              [=](const ir::Graph& graph, ir::NodeId anchor, int /*operand*/) {
                const ir::Node& node = graph[anchor];
                return computes && node.as<ir::MatMul>() == nullptr &&
                       node.as<ir::Conv>() == nullptr && node.as<ir::Attention>() == nullptr;
              },
          .row_alignment = 16,
          .activation_type = dice.one_of({DataType::float32, DataType::float16}),
          .concurrent = true};
}

/// Needs no device, so it also covers the layouts, orders and sharing that only a GPU uses.
std::string check_fuser(const RandomGraph& random) {
  const ir::Graph open = passes::optimize(random.graph);
  const program::FusionRules rules = varied_rules(random.graph.size());
  const Precision precision = is_half(rules.activation_type) ? Precision::fp16 : Precision::fp32;
  for (size_t i = 0; i < random.sizes.size(); ++i) {
    const ir::Sizes& sizes = random.sizes[i];
    const ir::Graph graph = i < 2 ? open : passes::specialize(open, ir::to_shape(sizes));
    const program::Program program = program::lower(graph, rules, sizes);
    const std::string fault =
        difference(interpret(program, graph, sizes, random.inputs[i], i),
                   reference::evaluate(random.graph, random.inputs[i]), precision);
    if (!fault.empty())
      return fmt::format("{}, at sizes {}\n{}", fault, ir::text(ir::to_shape(sizes)),
                         text(program));
  }
  return {};
}

class RandomGraphs : public ::testing::TestWithParam<int> {
 protected:
  static void expect_no_fault(int count, const Check& each) {
    const std::string fault = find_fault(count, each, GetParam(), kShards);
    EXPECT_TRUE(fault.empty()) << fault;
  }

  static void check_cuda(Precision precision, const std::string& target = {}) {
    if (cuda::device_count() == 0) {
      if (!cuda::has_compiler()) GTEST_SKIP() << "no GPU, and no NVRTC to compile the kernels";
      const cuda::Options options{.precision = precision,
                                  .target = target.empty() ? "sm_90a" : target};
      expect_no_fault(kShards, [&](const RandomGraph& random) {
        compile(*cuda::make_backend(options), random, either(random));
        return std::string();
      });
      GTEST_SKIP() << "no GPU; the kernels compile for " << options.target;
    }
    expect_no_fault(2 * kShards, [&](const RandomGraph& random) {
      return check(*cuda::make_backend({0, precision, target}), precision, random, either(random));
    });
  }
};

TEST_P(RandomGraphs, fuser) { expect_no_fault(30 * kShards, check_fuser); }

TEST_P(RandomGraphs, cpu_fp32) {
  expect_no_fault(50 * kShards, [](const RandomGraph& random) {
    const auto backend = cpu::make_backend(Precision::fp32, 0);
    const std::string fault = check(*backend, Precision::fp32, random, Shapes::open);
    return fault.empty() ? check(*backend, Precision::fp32, random, Shapes::fixed) : fault;
  });
}

TEST_P(RandomGraphs, cuda_fp32) { check_cuda(Precision::fp32); }
TEST_P(RandomGraphs, cuda_fp16) { check_cuda(Precision::fp16); }
TEST_P(RandomGraphs, cuda_sm80_fp16) { check_cuda(Precision::fp16, "sm_80"); }

INSTANTIATE_TEST_SUITE_P(Shard, RandomGraphs, ::testing::Range(0, kShards));

}  // namespace
}  // namespace stoker::testing
