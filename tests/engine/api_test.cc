// Tensors, models, profiles, engine files, and what each says about bad input.

#include <filesystem>
#include <fstream>

#include "engine/support/device.h"

namespace stoker::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum DataType;

class Api : public DeviceTest {
 protected:
  static Engine build_of(const std::string& model, std::vector<Profile> profiles = {}) {
    return build(parse(model), {.device = GetParam(), .profiles = std::move(profiles)});
  }
};
ON_EACH_DEVICE(Api, "cpu", "cuda");

TEST(Tensors, CheckTheirShapeTypeAndCapacity) {
  EXPECT_ERROR(Tensor(float32, {kOpen, 3}), "open");
  EXPECT_ERROR(Tensor(float32, {1LL << 40, 1LL << 40}), "too large");
  EXPECT_ERROR(Tensor::of<float>({2, 2}, {1, 2, 3}), "takes 4 values, not 3");
  Tensor tensor = Tensor::of<int32_t>({2, 2}, {1, 2, 3, 4});
  EXPECT_ERROR(tensor.values<float>(), "holds int32, not float32");
  EXPECT_ERROR(tensor.resize({5}), "needs 20 bytes, but its memory has 16");
  tensor.resize({3});
  EXPECT_THAT(values(tensor.cast(float32)), ElementsAre(1, 2, 3));
}

TEST(Models, TakeOtherNamesTypesAndFixedAxes) {
  const Model model = parse(embedding());
  EXPECT_THAT(model.outputs()[0].axes, ElementsAre("n", "4"));
  const Model edited = model.with_interface({{"tokens", int32, {2}}}, {{""}, {"after", float32}});
  ASSERT_EQ(edited.outputs().size(), 1);
  EXPECT_EQ(edited.outputs()[0].shape, Shape{2});
  const NamedTensors outputs = edited.evaluate({{"tokens", Tensor::of<int32_t>({2}, {3, 5})}});
  EXPECT_THAT(values(outputs["after"]), ElementsAre(4, 6));
  EXPECT_ERROR(outputs["next"], "no tensor 'next'. There are: 'after'");
}

TEST(Builds, RefuseBadOptions) {
  const auto with = [](const ShapeRange& range, const char* name = "x") {
    build(parse(scorer()), {.device = "cpu", .profiles = {{{name, range}}}});
  };
  const Shape one{1, 64, 64, 3};
  EXPECT_ERROR(with(ShapeRange::exactly(one), "y"), "no input 'y'. It has: 'x'");
  EXPECT_ERROR(with(ShapeRange::exactly({1, 64})), "[n, 64, 64, 3]");
  EXPECT_ERROR(with(ShapeRange::exactly({1, 32, 64, 3})), "fixes axis 1 at 64");
  EXPECT_ERROR(with({{2, 64, 64, 3}, one, one}), "min <= opt <= max");
  EXPECT_ERROR(build(parse(scorer()), {.device = "gpu"}), "'gpu' is not a device");
  EXPECT_ERROR(build(parse(scorer()), {.device = "cuda:99"}), "There is no");
  EXPECT_ERROR(build(parse(scorer()), {.device = "cpu", .target = "sm_80"}), "is a GPU");
}

TEST_P(Api, ProgressCanStopABuild) {
  const Progress stop = [](auto...) { throw Error("stopped"); };
  EXPECT_ERROR(build(parse(scorer()), {.device = GetParam(), .progress = stop}), "stopped");
}

TEST_P(Api, RefusesBadTensorsAndThenWorks) {
  Context context = build_of(affine(1)).context();
  const Tensor x = Tensor::of<float>({2}, {1, 2});
  EXPECT_ERROR(context.run({{"z", x}}), "no input 'z'");
  EXPECT_ERROR(context.run({}), "Input 'x' is missing");
  EXPECT_ERROR(context.run({{"x", x}, {"x", x}}), "given twice");
  EXPECT_ERROR(context.run({{"x", x.cast(int32)}}), "Input 'x' must be float32, not int32");
  EXPECT_ERROR(context.run({{"x", noise({2, 2})}}), "'x'");
  std::vector outputs{Tensor(float32, {1})};
  EXPECT_ERROR(context.run({&x, 1}, outputs), "Output 'y' is 2 and needs 8 bytes");
  EXPECT_ERROR(context.run({&x, 1}, {}), "1 outputs");
  outputs = {Tensor(float64, {2})};
  EXPECT_ERROR(context.run({&x, 1}, outputs), "Output 'y' must be float32");

  outputs = {Tensor(float32, {4, 4})};
  context.run({&x, 1}, outputs);
  EXPECT_THAT(values(outputs[0]), ElementsAre(3, 5));
}

TEST_P(Api, TakesMisalignedAndOverlappingTensors) {
  const Engine engine = build_of(attention());
  const Tensor x = noise({2, 16, 64});
  Context context = engine.context();
  const Tensor memory = engine.allocate(float32, {2 * 16 * 64 + 1});
  for (const int offset : {0, 1}) {
    Tensor both(float32, x.shape(), static_cast<float*>(memory.data()) + offset, x.bytes());
    Tensor y(float32, x.shape());
    context.copy(x, both, context.stream());
    context.enqueue({&both, 1}, {&both, 1}, context.stream());
    context.copy(both, y, context.stream());
    context.wait(context.stream());
    EXPECT_TRUE(is_close(y, reference(engine.model(), x)));
  }
}

TEST_P(Api, CopiesConvertTypes) {
  const Engine engine = build_of(affine(1));
  Context context = engine.context();
  const Tensor narrow = Tensor::of<int32_t>({3}, {-1, 0, 7});
  Tensor wide = engine.allocate(int64, {3});
  Tensor back(float32, {3});
  context.copy(narrow, wide, nullptr);
  context.copy(wide, back, nullptr);
  context.wait(nullptr);
  EXPECT_THAT(values(back), ElementsAre(-1, 0, 7));
}

TEST_P(Api, ReportsABadIndexOnce) {
  Context context = build_of(embedding()).context();
  EXPECT_ERROR(context.run({{"ids", Tensor::of<int64_t>({1}, {10})}}), "index");
  EXPECT_THAT(values<int64_t>(context.run({{"ids", Tensor::of<int64_t>({1}, {9})}})["next"]),
              ElementsAre(10));
}

TEST_P(Api, SaysWhatMemoryIsLackingAndThenWorks) {
  const Engine engine = build_of(pairwise());
  Context context = engine.context();
  const Tensor x = noise({40, 1});
  const Tensor before = context.run({{"x", x}})[0];
  const auto names_the_bytes =
      ::testing::ThrowsMessage<Error>(::testing::ContainsRegex("memory.* [0-9]{14,} .*bytes"));
  EXPECT_THAT([&] { context.run({{"x", Tensor(float32, {1 << 23, 1})}}); }, names_the_bytes);
  EXPECT_THAT([&] { engine.allocate(float32, {1LL << 46}); }, names_the_bytes);
  EXPECT_TRUE(same_bits(context.run({{"x", x}})[0], before));
  EXPECT_TRUE(is_close(before, reference(engine.model(), x)));
}

// Faults on purpose, which show that compute-sanitizer sees into generated kernels.

TEST(Planted, DISABLED_Overrun) {
  const Engine engine = build(parse(affine(1)), {.device = "cuda"});
  const Tensor x = noise({4096});
  const Tensor memory = engine.allocate(float32, {4000});
  Tensor y(float32, x.shape(), memory.data(), x.bytes());
  EXPECT_NO_THROW(engine.context().run({&x, 1}, {&y, 1}));
}

TEST(Planted, DISABLED_UninitialisedRead) {
  const Engine engine = build(parse(affine(1)), {.device = "cuda"});
  EXPECT_NO_THROW(engine.context().run({{"x", engine.allocate(float32, {4096})}}));
}

TEST_P(Api, CompilesOnceForShapesOutsideEveryProfile) {
  const Engine engine = build_of(scorer(), {{{"x", ShapeRange::exactly({2, 64, 64, 3})}}});
  std::vector<std::string> log;
  set_log_sink([&](Severity severity, std::string_view message) {
    if (severity != Severity::verbose) log.emplace_back(message);
  });
  in_threads(4, [&](int thread) {
    const Tensor x = noise({thread + 1, 64, 64, 3});
    EXPECT_TRUE(is_close(engine.context().run({{"x", x}})[0], reference(engine.model(), x)));
  });
  set_log_sink({});
  EXPECT_THAT(log, ElementsAre(HasSubstr("compiling once more")));
}

TEST_P(Api, ProfilesNameTheModelsNodes) {
  const Engine engine = build_of(convolutions(2));
  const Tensor x = noise({1, 3, 16, 16});
  Tensor y;
  const std::vector<StepInfo> steps = engine.context().profile({&x, 1}, {&y, 1});
  std::vector<std::string> nodes;
  double operations = 0;
  for (const StepInfo& step : steps) {
    EXPECT_GT(step.seconds, 0);
    std::ranges::copy(step.nodes, std::back_inserter(nodes));
    operations += step.operations;
  }
  EXPECT_THAT(nodes, Contains(HasSubstr("Conv")).Times(::testing::Ge(2)));
  EXPECT_GE(operations, 2.0 * 16 * 16 * 9 * (3 * 8 + 8 * 8));
}

TEST_P(Api, F1_EnginesLoadOnTheOtherDevice) {
  const Profile profile{{"images:0", {{1, 10, 10, 3}, {1, 20, 20, 3}, {2, 20, 30, 3}}}};
  const Tensor x = noise({2, 12, 17, 3});
  for (const auto& [from, to] :
       {std::pair<std::string, std::string>(GetParam(), "cpu"), {"cpu", GetParam()}}) {
    const Engine built =
        build(parse(detector()), {.device = from, .profiles = {profile}, .metadata = {{"a", "b"}}});
    const Engine loaded = deserialize(bytes_of(built.serialize()), {.device = to});
    EXPECT_EQ(loaded.profiles(), built.profiles());
    EXPECT_EQ(loaded.metadata(), built.metadata());
    EXPECT_EQ(loaded.model().text(), built.model().text());
    EXPECT_TRUE(is_close(loaded.context().run({{"images:0", x}})[0], reference(built.model(), x)));
  }
}

TEST_P(Api, F3_BuildsAndLoadsWriteIdenticalFiles) {
  const std::string first = build_of(attention()).serialize();
  EXPECT_TRUE(first == build_of(attention()).serialize());
  EXPECT_TRUE(first == deserialize(bytes_of(first), {.device = GetParam()}).serialize());
}

TEST_P(Api, F4_EnginesOutliveTheirSources) {
  std::string model = attention();
  const Engine built = build(Model::parse(bytes_of(model)), {.device = GetParam()});
  const std::string path = scratch_path("f4");
  built.save(path);
  const Engine loaded = load(path, {.device = GetParam()});
  std::string bytes = built.serialize();
  const Engine deserialized = deserialize(bytes_of(bytes), {.device = GetParam()});
  std::ranges::fill(model, 0);
  std::ranges::fill(bytes, 0);
  std::filesystem::resize_file(path, 0);

  const Tensor x = noise({1, 16, 64});
  for (const Engine& engine : {built, loaded, deserialized}) {
    EXPECT_TRUE(is_close(engine.context().run({{"x", x}})[0], reference(parse(attention()), x)));
    EXPECT_EQ(engine.model().text(), parse(attention()).text());
  }
  std::filesystem::remove(path);
}

TEST(EngineFiles, F2_SayWhatTheyAreInstead) {
  const std::string good = build(parse(scorer()), {.device = "cpu"}).serialize();
  std::string newer = good;
  newer[8] = 2;
  for (const auto& [bytes, words] : std::map<std::string, std::string>{
           {good.substr(0, good.size() / 2), "truncated"},
           {good.substr(0, 4), "truncated"},
           {"", "empty"},
           {newer, "format 2"},
           {scorer(), "build an engine"},
           {"ptrt1234", "TensorRT plan"},
           {"\x08\x01\x10\x01", "UFF model; convert"},
           {"PK\x03\x04 archive/data.pkl", "PyTorch checkpoint; export"},
           {"version https://git-lfs", "Git LFS"}}) {
    const std::string path = scratch_path("f2");
    std::ofstream(path) << bytes;
    EXPECT_ERROR(load(path), words);
    EXPECT_ERROR(load(path), path);
    std::filesystem::remove(path);
  }
}

TEST(EngineFiles, AreRefusedAtEveryCutAndEveryFlippedByte) {
  const std::string good = build(parse(fixed_batch()), {.device = "cpu"}).serialize();
  ASSERT_GT(good.size(), 1000);
  const auto says_why = ::testing::ThrowsMessage<Error>(
      ::testing::ContainsRegex("truncated|damaged|is empty|has format|not a Stoker engine"));
  for (size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] ^= 1 << at % 8;
    EXPECT_THAT([&] { deserialize(bytes_of(flipped)); }, says_why) << at;
    EXPECT_THAT([&] { deserialize(bytes_of(good).first(at)); }, says_why) << at;
  }
}

TEST(EngineFiles, HoldTheWeightsOnce) {
  const auto batch = [](int64_t rows) { return Profile{{"x", ShapeRange::exactly({rows, 1024})}}; };
  const Engine engine = build(parse(heavy()), {.device = "cpu", .profiles = {batch(1), batch(8)}});
  EXPECT_LT(engine.serialize().size(), (4 << 20) + 4096);
}

/// The file holds detector(). It must never be written again.
TEST(EngineFiles, OfFormat1StillRun) {
  const Engine engine = load(FIXTURES "/format_1.engine", {.device = "cpu"});
  const Tensor x = noise({1, 12, 12, 3});
  EXPECT_EQ(engine.profiles().at(0).at("images:0").max, (Shape{2, 32, 32, 3}));
  EXPECT_TRUE(
      is_close(engine.context().run({{"images:0", x}})[0], reference(parse(detector()), x)));
}

}  // namespace
}  // namespace stoker::testing
