// The one suite for every back end. A test is named like cuda_fp16/Backend.Matches/conv_3x3, so
// --gtest_filter picks a device, a precision or a family of cases.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "backend/cases.h"
#include "backend/trial.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "reference/evaluate.h"
#include "stoker/error.h"
#include "support/compare.h"

namespace stoker::testing {
namespace {

const Cases& all_cases() {
  static const Cases cases = [] {
    Cases all;
    for (const auto family :
         {elementwise_cases, movement_cases, reduction_cases, row_cases, product_cases,
          convolution_cases, integer_cases, attention_cases, scale_cases}) {
      std::ranges::move(family(), std::back_inserter(all));
    }
    return all;
  }();
  return cases;
}

/// A case's graph, inputs and expected outputs, which all devices share.
class Problem {
 public:
  static Problem& of(const Case& spec) {
    static std::map<std::string, Problem> problems;
    return problems.try_emplace(spec.name, spec).first->second;
  }

  explicit Problem(const Case& spec) {
    Network net;
    int port = 0;
    for (const Value output : spec.build(net)) net.output(fmt::format("y{}", port++), output);
    for (const ir::Sizes& sizes : spec.sizes) inputs_.push_back(net.draw_inputs(sizes));
    graph_ = net.finish();
    optimized_ = passes::optimize(graph_);
  }

  const ir::Graph& optimized() const { return optimized_; }
  const Literals& inputs(size_t trial) const { return inputs_[trial]; }
  const Literals& expected(size_t trial) {
    if (!expected_.contains(trial)) expected_[trial] = reference::evaluate(graph_, inputs_[trial]);
    return expected_[trial];
  }

 private:
  ir::Graph graph_, optimized_;
  std::vector<Literals> inputs_;
  std::map<size_t, Literals> expected_;
};

struct Device {
  bool is_cuda;
  Precision precision;
  /// Empty is the GPU's own.
  std::string target;
  /// If set, STOKER_DEBUG while the case runs.
  const char* switches = nullptr;
};

void PrintTo(const Device& device, std::ostream* out) {
  *out << (device.is_cuda ? "cuda " : "cpu ") << name_of(device.precision);
}

class Backend : public ::testing::TestWithParam<std::tuple<Device, size_t>> {
 protected:
  void SetUp() override {
    if (device_.switches != nullptr) setenv("STOKER_DEBUG", device_.switches, 1);
  }
  void TearDown() override { setenv("STOKER_DEBUG", switches_.c_str(), 1); }

  void check(program::Backend& backend) {
    Problem& problem = Problem::of(spec_);
    const ir::Graph& graph = problem.optimized();
    const auto tuned = backend.compile(graph, spec_.sizes.front(), {});
    const auto workspace = backend.make_workspace();
    for (size_t i = 0; i < spec_.sizes.size(); ++i) {
      const ir::Sizes& sizes = spec_.sizes[i];
      const auto larger = tuned->fits(sizes) ? nullptr : backend.compile(graph, sizes, {});
      const program::Executable& executable = larger ? *larger : *tuned;
      SCOPED_TRACE("sizes " + ir::text(ir::to_shape(sizes)) + steps_of(executable));
      Trial trial(backend, executable, *workspace, graph, sizes, problem.inputs(i));
      if (spec_.error.empty()) {
        check_values(trial, problem.expected(i));
      } else {
        EXPECT_THAT([&] { trial.run(0); },
                    ::testing::ThrowsMessage<Error>(::testing::HasSubstr(spec_.error)));
        EXPECT_NO_THROW(workspace->check_status()) << "an error is reported once";
      }
    }
  }

  void check_values(Trial& trial, const Literals& expected) const {
    const Literals first = trial.run(0xFF);
    const Literals second = trial.run(0x7B);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string fault = difference(first[i], expected[i], device_.precision);
      EXPECT_TRUE(fault.empty()) << "output " << i << ": " << fault;
      EXPECT_TRUE(first[i] == second[i]) << "output " << i << " changed in a second run";
    }
  }

  /// All that can be done without a GPU. Targets other than the main one get a sample of the cases.
  void only_compile(std::string_view reason) {
    constexpr size_t kSampleEvery = 8;
    if (!cuda::has_compiler()) GTEST_SKIP() << reason << ", and no NVRTC to compile the kernels";
    const bool is_sampled = !device_.target.empty() || device_.switches != nullptr;
    if (is_sampled && index_ % kSampleEvery != 0) GTEST_SKIP() << reason;
    const std::string target = device_.target.empty() ? "sm_90a" : device_.target;
    cuda::make_backend({.precision = device_.precision, .target = target})
        ->compile(Problem::of(spec_).optimized(), spec_.sizes.front(), {});
    GTEST_SKIP() << reason << "; the kernels compile for " << target;
  }

  const std::string switches_ = getenv("STOKER_DEBUG") != nullptr ? getenv("STOKER_DEBUG") : "";
  const Device device_ = std::get<Device>(GetParam());
  const size_t index_ = std::get<size_t>(GetParam());
  const Case& spec_ = all_cases()[index_];
};

TEST_P(Backend, Matches) {
  if (!device_.is_cuda) return check(*cpu::make_backend(device_.precision, 0));
  if (cuda::device_count() == 0) return only_compile("no GPU");
  if (device_.target == "sm_120")
    return only_compile("only a GPU's own target or an older one runs");
  check(*cuda::make_backend({0, device_.precision, device_.target}));
}

#define STOKER_DEVICE(label, ...)                                          \
  INSTANTIATE_TEST_SUITE_P(                                                \
      label, Backend,                                                      \
      ::testing::Combine(::testing::Values(Device{__VA_ARGS__}),           \
                         ::testing::Range<size_t>(0, all_cases().size())), \
      [](const auto& test) { return all_cases()[std::get<size_t>(test.param)].name; })

STOKER_DEVICE(cpu_fp32, false, Precision::fp32);
STOKER_DEVICE(cpu_bf16, false, Precision::bf16);
STOKER_DEVICE(cuda_fp32, true, Precision::fp32);
STOKER_DEVICE(cuda_tf32, true, Precision::tf32);
STOKER_DEVICE(cuda_fp16, true, Precision::fp16);
STOKER_DEVICE(cuda_bf16, true, Precision::bf16);
// Kernels that timing would not choose, on so few multiprocessors that blocks loop over their
// tiles.
STOKER_DEVICE(cuda_any_fp16, true, Precision::fp16, "", "pick=1");
STOKER_DEVICE(cuda_few_fp16, true, Precision::fp16, "", "pick=2,multiprocessors=2");
STOKER_DEVICE(cuda_turns_fp16, true, Precision::fp16, "", "pick=3,multiprocessors=2,kernel=turns");
STOKER_DEVICE(cuda_halo_fp16, true, Precision::fp16, "", "pick=4,multiprocessors=4,kernel=halo");
STOKER_DEVICE(cuda_deferred_fp16, true, Precision::fp16, "",
              "pick=7,multiprocessors=2,kernel=deferred");
STOKER_DEVICE(cuda_paired_fp16, true, Precision::fp16, "",
              "pick=8,multiprocessors=4,kernel=paired");
STOKER_DEVICE(cuda_sequels_fp16, true, Precision::fp16, "", "pick=9,multiprocessors=2,all-sequels");
STOKER_DEVICE(cuda_few_tf32, true, Precision::tf32, "", "pick=5,multiprocessors=4");
STOKER_DEVICE(cuda_few_fp32, true, Precision::fp32, "", "pick=6,multiprocessors=4");
STOKER_DEVICE(sm80_fp32, true, Precision::fp32, "sm_80");
STOKER_DEVICE(sm80_tf32, true, Precision::tf32, "sm_80");
STOKER_DEVICE(sm80_fp16, true, Precision::fp16, "sm_80");
STOKER_DEVICE(sm75_fp16, true, Precision::fp16, "sm_75");
STOKER_DEVICE(sm120_fp16, true, Precision::fp16, "sm_120");

}  // namespace
}  // namespace stoker::testing
