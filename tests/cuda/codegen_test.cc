// What the CUDA back end decides before it needs a GPU.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <numeric>

#include "cuda/cache.h"
#include "cuda/families/families.h"
#include "cuda/fusion_rules.h"
#include "cuda/merges/merges.h"
#include "stoker/error.h"
#include "support/network.h"

namespace stoker::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

program::Program merged(Network& net, const cuda::Settings& settings) {
  program::Program program =
      program::lower(passes::optimize(net.finish()), cuda::fusion_rules(settings), {});
  cuda::merge_steps(settings, program);
  return program;
}

/// The anchors of each step, and the name of its cheapest kernel.
std::vector<std::string> steps_of(Network& net, const std::string& target,
                                  Precision precision = Precision::fp16) {
  const cuda::Settings settings{cuda::Target::named(target), precision};
  const program::Program program = merged(net, settings);
  std::vector<std::string> steps;
  for (const program::Step& step : program.steps) {
    std::string& text = steps.emplace_back();
    for (const program::Stage& stage : step.stages)
      text += std::string(stage.anchor ? ir::name_of(*stage.anchor) : "Copy") + " ";
    text += cuda::choices_for({settings, program, step}).at(0).name;
  }
  return steps;
}

TEST(Merges, AStemTakesItsPoolAndAProjectionJoinsItsBlock) {
  Network net;
  const Value stem = relu(conv(net.normal({1, 64, 64, 3}), 64, {.size = 7, .stride = 2}));
  const Value x = pool(Combine::max, stem, {.size = 3, .stride = 2});
  net.output("y", relu(conv(relu(conv(x, 128, {.size = 3, .stride = 2})), 256) +
                       conv(x, 256, {.stride = 2})));
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Conv Pool patch"), StartsWith("Conv "),
                          StartsWith("Conv Conv wgmma")));
}

TEST(Merges, ASqueezeAndExciteGateIsOneStep) {
  Network net;
  const Value x = silu(depthwise(net.normal({1, 14, 14, 96}), {.size = 3}));
  net.output("y", conv(x * sigmoid(conv(silu(conv(mean(x, {1, 2}), 4)), 96)), 24));
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Copy"), StartsWith("Conv Reduce depthwise"),
                          StartsWith("Reduce Conv Conv gate"), StartsWith("Conv wgmma")));
}

TEST(Merges, AClusterTakesAGateThatIsTooWideForABlock) {
  Network net;
  const Value x = net.normal({1, 7, 7, 960});
  net.output("y", sigmoid(conv(relu(conv(mean(x, {1, 2}), 240)), 960)));
  EXPECT_THAT(steps_of(net, "sm_90a"), ElementsAre(StartsWith("Reduce Conv Conv gate shared")));
}

TEST(Merges, ADepthwiseConvolutionLeavesItsNormNoStep) {
  Network net;
  net.output("y", conv(layer_norm(depthwise(net.normal({1, 14, 14, 96}), {.size = 7})), 64));
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Copy"), StartsWith("Conv Reduce depthwise"),
                          StartsWith("Reduce Conv wgmma")));
}

TEST(Merges, ANearestEnlargementIsNoStep) {
  Network net;
  Value x = relu(conv(net.normal({1, 8, 8, 3}), 16, {.size = 3}));
  for (const int axis : {1, 2}) x = gather(x, iota(net, 16) / 2, axis);
  net.output("y", conv(x, 16));
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Conv patch"), StartsWith("Conv wgmma")));
}

TEST(Merges, AttentionReadsAHalfPrecisionCacheWhereItIs) {
  Network net;
  const Value cache = cast(net.normal({1, 2, 70, 64}, DataType::float16), DataType::float32);
  const Value q = cast(net.normal({1, 8, 1, 64}, DataType::float16), DataType::float32);
  net.output("y", net.add(ir::Attention{0.125, false}, {q, cache, cache}));
  EXPECT_THAT(steps_of(net, "sm_90a"), ElementsAre(StartsWith("Attention")));
}

TEST(Merges, AGatedPerceptronIsTwoSteps) {
  Network net;
  const Value x = layer_norm(linear(net.normal({64, 64}), 128));
  const Value both = linear(linear(silu(linear(x, 256)) * linear(x, 256), 64), 96);
  net.output("y", slice(both, 1, 0, 48) * gelu(slice(both, 1, 48, 48)));
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Copy"), StartsWith("MatMul Reduce wgmma"),
                          StartsWith("Reduce MatMul Copy wgmma"), StartsWith("MatMul wgmma"),
                          StartsWith("MatMul Copy wgmma")));
}

TEST(Merges, SmallCopiesThatWaitForTheSameStepShareALaunch) {
  Network net;
  const Value x = linear(net.normal({4, 8}), 32);
  net.output(
      "y", join({slice(x, 1, 0, 8) * net.normal({8}), net.normal({4, 3}) + slice(x, 1, 8, 3)}, 1));
  EXPECT_THAT(steps_of(net, "sm_90a").back(), StartsWith("Copy Copy pointwise"));
}

void add_normed_layers(Network& net) {
  const Value x = layer_norm(linear(net.normal({64, 64}), 128));
  net.output("y", linear(gelu(linear(x, 256)), 128) + x);
}

TEST(Merges, ANormBetweenProductsIsNoStepOnHopper) {
  Network net;
  add_normed_layers(net);
  EXPECT_THAT(steps_of(net, "sm_90a"),
              ElementsAre(StartsWith("Copy"), StartsWith("MatMul Reduce wgmma"),
                          StartsWith("Reduce MatMul wgmma"), StartsWith("Reduce MatMul wgmma")));
}

TEST(Merges, OtherTargetsKeepTheNorm) {
  Network net;
  add_normed_layers(net);
  EXPECT_THAT(steps_of(net, "sm_80"), ::testing::Contains(StartsWith("Normalize rows")));
}

TEST(Merges, ALongSumWithFewResultsIsSplit) {
  Network net;
  net.output("y", linear(net.normal({4, 4096}), 64));
  EXPECT_THAT(steps_of(net, "sm_80", Precision::fp32),
              ElementsAre(StartsWith("MatMul fma"), StartsWith("Reduce")));
}

TEST(Merges, ANarrowPerceptronOfManyRowsIsOneStep) {
  Network net;
  const Value x = linear(net.normal({100000, 16}), 96);
  net.output("y", x + linear(gelu(linear(layer_norm(x), 384)), 96));
  EXPECT_THAT(steps_of(net, "sm_90a").back(), StartsWith("Reduce MatMul MatMul wgmma"));
}

TEST(Merges, ProjectionsJoinTheirAttentionOnlyIfItsHeadsFillTheGpu) {
  for (const int64_t batch : {1, 16}) {
    Network net;
    const Value all = linear(net.normal({batch, 128, 512}), 1536);
    const auto part = [&](int64_t i) {
      return transpose(reshape(slice(all, 2, 512 * i, 512), {batch, 128, 8, 64}), {0, 2, 1, 3});
    };
    net.output("y", net.add(ir::Attention{0.125, false}, {part(0), part(1), part(2)}));
    EXPECT_THAT(steps_of(net, "sm_90a").back(),
                StartsWith(batch == 1 ? "Attention" : "MatMul Attention"));
  }
}

TEST(Merges, OnlyACausalMaskIsDropped) {
  for (const bool is_causal : {true, false}) {
    Network net;
    const Value x = net.normal({1, 2, 40, 32});
    const Value place = iota(net, 40);
    const Value is_seen =
        map(is_causal ? Function::less_equal : Function::less, {place, unsqueeze(place, 1)});
    const Value mask = select(is_seen, scalar_like(x, 0), scalar_like(x, -3e38));
    net.output("y", net.add(ir::Attention{1, false}, {x, x, x, broadcast(mask, {1, 2, 40, 40})}));
    const cuda::Settings settings{cuda::Target::named("sm_90a"), Precision::fp16};
    EXPECT_EQ(merged(net, settings).steps.back().stages[0].is_causal, is_causal);
  }
}

TEST(Weights, RowsAreInterleavedAndPaddedWithZeros) {
  std::vector<double> values(32);
  std::iota(values.begin(), values.end(), 1);
  const cuda::Weights weights{.source = ir::Literal::from_floats(DataType::float32, {32}, values),
                              .shape = {32, 1},
                              .strides = {1, 0},
                              .type = DataType::int8,
                              .packed_strides = {2, 1},
                              .rows = 32,
                              .pitch = 2,
                              .interleave_rows = true};
  const ir::Literal packed{DataType::int8, {64}, weights.pack()};
  EXPECT_THAT(packed.as<int8_t>().first(8), ElementsAre(1, 0, 2, 0, 9, 0, 10, 0));
}

TEST(Target, AnUnknownNameIsRefused) {
  for (const char* name : {"", "sm_", "sm_52", "sm_80a", "h100", "sm_90 "})
    EXPECT_THROW(cuda::Target::named(name), Error) << name;
}

TEST(Cache, DamageIsAMissAndSavedEntriesNeedNoFolder) {
  const std::filesystem::path folder = ::testing::TempDir() + "stoker_cache_test";
  setenv("STOKER_CACHE", folder.c_str(), 1);
  const std::string key(32, 'a');
  cuda::Cache cache;
  cache.store(key, "binary");
  EXPECT_EQ(cache.find(key), "binary");
  std::filesystem::resize_file(folder / (key + ".entry"), 35);
  EXPECT_EQ(cache.find(key), std::nullopt);

  cache.keep(key, "kept");
  std::filesystem::remove_all(folder);
  cuda::Cache restored;
  restored.restore(cache.save());
  EXPECT_EQ(restored.find(key), "kept");
}

TEST(Cache, AFolderThatCannotBeWrittenOnlyMisses) {
  setenv("STOKER_CACHE", "/dev/null/cache", 1);
  const cuda::Cache cache;
  cache.store(std::string(32, '0'), "binary");
  EXPECT_EQ(cache.find(std::string(32, '0')), std::nullopt);
}

TEST(Cache, DropsItsOldestEntriesPastItsLimitAndNoOtherFile) {
  namespace fs = std::filesystem;
  const fs::path folder = ::testing::TempDir() + "stoker_cache_limit_test";
  setenv("STOKER_CACHE", folder.c_str(), 1);
  const cuda::Cache cache;
  const std::string recent(32, 'a'), trimming(32, '0');
  cache.store(recent, "binary");
  for (const char* name : {"old.entry", "other"}) {
    write_file(folder / name, "");
    fs::resize_file(folder / name, uintmax_t{3} << 30);  // A hole, which takes no room.
    fs::last_write_time(folder / name, fs::last_write_time(folder / name) - std::chrono::hours(1));
  }
  cache.store(trimming, "binary");
  EXPECT_FALSE(fs::exists(folder / "old.entry"));
  EXPECT_TRUE(fs::exists(folder / "other"));
  EXPECT_EQ(cache.find(recent), "binary");
  fs::remove_all(folder);
}

}  // namespace
}  // namespace stoker::testing
