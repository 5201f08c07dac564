// What goes wrong for TensorRT's users with threads (T) and shapes (S), through Stoker's own API.
// tests/tensorrt has the same cases through TensorRT's.

#include <cmath>
#include <cstring>

#include "engine/support/device.h"

namespace stoker::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum DataType;

Profile images(int64_t rows, int64_t min, int64_t opt, int64_t max) {
  return {{"images:0", {{1, min, min, 3}, {1, opt, opt, 3}, {rows, max, max, 3}}}};
}

Tensor run(Context& context, const Engine& engine, const Tensor& x) {
  return context.run({{engine.inputs()[0].name, x}})[0];
}

Tensor run(const Engine& engine, const Tensor& x) {
  Context context = engine.context();
  return run(context, engine, x);
}

/// One enqueue with buffers of its own.
class Job {
 public:
  Job(const Engine& engine, const Tensor& x)
      : input_(engine.device() != "cpu", x),
        output_(engine.device() != "cpu", float32, engine.output_shapes({&x.shape(), 1})[0]) {}

  void enqueue(Context& context, Stream stream) {
    context.enqueue({&input_.tensor(), 1}, {&output_.tensor(), 1}, stream);
  }
  UserBuffer& input() { return input_; }
  Tensor result() const { return output_.read(); }

 private:
  UserBuffer input_, output_;
};

/// Expects that nothing is logged, and so that nothing compiles, while it lives.
class Silence {
 public:
  Silence() {
    set_log_sink([this](Severity severity, std::string_view message) {
      if (severity != Severity::verbose) log_.emplace_back(message);
    });
  }
  Silence(const Silence&) = delete;
  ~Silence() {
    set_log_sink({});
    EXPECT_THAT(log_, IsEmpty());
  }

 private:
  std::vector<std::string> log_;
};

class Cases : public DeviceTest {
 protected:
  static Engine build_of(const std::string& model, std::vector<Profile> profiles = {},
                         Precision precision = Precision::fp32) {
    return build(parse(model), {GetParam(), precision, std::move(profiles)});
  }
};
ON_EACH_DEVICE(Cases, "cpu", "cuda");

TEST_P(Cases, T1_NewThreadsStreamsAndBuffersEachRun) {
  const Engine engine = build_of(detector(), {images(1, 10, 80, 500), images(1, 10, 80, 500)});
  const Tensor x = noise({1, 80, 80, 3});
  const Tensor first = run(engine, x);
  EXPECT_TRUE(is_close(first, reference(engine.model(), x)));
  std::vector<Context> contexts;
  for (int i = 0; i < soak_threads(); ++i) contexts.push_back(engine.context());
  soak(on_gpu(), [&](int thread) {
    Job job(engine, x);
    const UserStream stream(on_gpu());
    job.enqueue(contexts[thread], stream);
    stream.synchronize();
    EXPECT_TRUE(same_bits(job.result(), first));
  });
}

TEST_P(Cases, T2_LoadingAndReleasingAtOnce) {
  const std::string file = build_of(detector(), {images(1, 32, 32, 32)}).serialize();
  const Tensor x = noise({1, 32, 32, 3});
  const Tensor first = run(deserialize(bytes_of(file), {GetParam()}), x);
  soak(on_gpu(), [&](int) {
    std::optional engine = deserialize(bytes_of(file), {GetParam()});
    std::optional context = engine->context();
    Job job(*engine, x);
    engine.reset();
    const UserStream stream(on_gpu());
    for (int i = 0; i < 5; ++i) job.enqueue(*context, stream);
    context.reset();
    stream.synchronize();
    EXPECT_TRUE(same_bits(job.result(), first));
  });
}

/// For a model with 4 MB of weights. One profile takes up to 8 rows of `batch`, and another takes
/// the shape `other`.
void share_profiles_and_weights(const Model& model, const std::string& device, const Shape& batch,
                                const Shape& other) {
  const std::array x{noise(batch), noise(other)};
  const std::array y{reference(model, x[0]), reference(model, x[1])};
  const ShapeRange range{first_rows(x[0], 1).shape(), first_rows(x[0], 4).shape(), batch};
  const Silence silence;
  const Engine engine = build(
      model, {device, Precision::fp32, {{{"x", range}}, {{"x", ShapeRange::exactly(other)}}}});
  const auto check = [&](Context& context, int profile, int64_t rows) {
    EXPECT_TRUE(
        is_close(run(context, engine, first_rows(x[profile], rows)), first_rows(y[profile], rows)));
  };
  const int64_t before = heap_bytes();
  std::vector<Context> contexts;
  for (int i = 0; i < 8; ++i) contexts.push_back(engine.context());
  for (const int profile : {0, 1, 0}) check(contexts[0], profile, x[profile].shape()[0]);
  in_threads(8, [&](int thread) { check(contexts[thread], 0, thread + 1); });
  if (device != "cpu") return;
  EXPECT_LT(heap_bytes() - before, 4 << 20);
}

TEST_P(Cases, T3_ContextsShareProfilesAndWeights) {
  share_profiles_and_weights(parse(heavy()), GetParam(), {8, 1024}, {16, 1024});
}

TEST_P(Cases, T3_ContextsShareAResizedCaffeModel) {
  const HeavyCaffe files;
  share_profiles_and_weights(Model::read(files.prototxt, files.caffemodel), GetParam(),
                             {8, 1024, 1, 1}, {1, 1024, 2, 3});
}

TEST_P(Cases, T4_ContextsAlternateOnDifferentProfiles) {
  const Engine engine = build_of(detector(), {images(1, 16, 16, 16), images(2, 32, 40, 48)});
  const std::array x{noise({1, 16, 16, 3}), noise({2, 40, 40, 3})};
  std::array contexts{engine.context(), engine.context()};
  const std::array first{run(contexts[0], engine, x[0]), run(contexts[1], engine, x[1])};
  for (int i = 0; i < 200; ++i) {
    ASSERT_TRUE(same_bits(run(contexts[i % 2], engine, x[i % 2]), first[i % 2]));
  }
  for (const int i : {0, 1}) EXPECT_TRUE(is_close(first[i], reference(engine.model(), x[i])));
}

TEST_P(Cases, T5_ThreadsTakeTurnsOnOneContext) {
  const Engine engine = build_of(detector(), {images(1, 32, 40, 48)});
  Context shared = engine.context();
  in_threads(2, [&](int thread) {
    const Tensor x = noise({1, 32 + 8 * thread, 40, 3});
    const Tensor alone = run(engine, x);
    for (int i = 0; i < 50; ++i) ASSERT_TRUE(same_bits(run(shared, engine, x), alone));
  });
}

TEST_P(Cases, T6_ACaptureOfTheFirstEnqueueSurvivesOtherShapes) {
  if (!on_gpu()) GTEST_SKIP() << "The CPU has no streams.";
  const Engine engine = build_of(detector(), {images(1, 10, 80, 500)});
  Context context = engine.context();
  Job job(engine, noise({1, 16, 16, 3}));
  const UserStream stream(true);
  const auto replay = stream.capture([&] { job.enqueue(context, stream); });
  run(context, engine, noise({1, 500, 500, 3}));
  // Enough shapes to push the captured one's plan out of the cache.
  for (int side = 17; side < 100; ++side) run(context, engine, noise({1, side, 16, 3}));
  const Tensor x = noise({1, 16, 16, 3}, 2);
  job.input().write(x);
  replay();
  EXPECT_TRUE(same_bits(job.result(), run(engine, x)));
}

/// Its name keeps it out of the GPU suite, since compute-sanitizer would report the fault.
TEST(DeviceFault, T7_EveryCallSaysToRestart) {
  if (gpu_count() == 0) GTEST_SKIP() << "There is no GPU.";
  const auto child = [] {
    alarm(60);
    {
      const Engine engine = build(parse(affine(1)), {"cuda"});
      Context context = engine.context();
      Job job(engine, noise({4}));
      job.enqueue(context, nullptr);
      break_the_gpu();
      EXPECT_ERROR(job.enqueue(context, nullptr), "restart");
      EXPECT_ERROR(run(context, engine, noise({8})), "restart");
      EXPECT_ERROR(run(engine, noise({4})), "restart");
      EXPECT_ERROR(build(parse(affine(2)), {"cuda"}), "restart");
    }
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(child(), ::testing::ExitedWithCode(0), "");
}

TEST_P(Cases, T8_TwoStreamsWithoutWaiting) {
  const Engine engine = build_of(detector(), {images(1, 10, 80, 500)});
  const std::array x{noise({1, 300, 300, 3}), noise({1, 40, 60, 3})};
  std::array jobs{Job(engine, x[0]), Job(engine, x[1])};
  const std::array streams{UserStream(on_gpu()), UserStream(on_gpu())};
  Context context = engine.context();
  for (int i = 0; i < 10; ++i) jobs[i % 2].enqueue(context, streams[i % 2]);
  for (const int i : {0, 1}) {
    streams[i].synchronize();
    EXPECT_TRUE(same_bits(jobs[i].result(), run(engine, x[i])));
  }
}

TEST_P(Cases, T8_ManyShapesInFlatMemory) {
  Context context = build_of(affine(5)).context();
  UserBuffer x(on_gpu(), Tensor::of({100'000}, std::vector<float>(100'000, 3)));
  UserBuffer y(on_gpu(), float32, {100'000});
  int64_t before = 0;
  for (int i = 0; i < (soak_seconds() > 0 ? 100'000 : 5'000); ++i) {
    if (i == 500) before = heap_bytes();
    x.tensor().resize(
        {i / 10'000 + 1, i / 1000 % 10 + 1, i / 100 % 10 + 1, i / 10 % 10 + 1, i % 10 + 1});
    context.enqueue({&x.tensor(), 1}, {&y.tensor(), 1}, nullptr);
  }
  context.wait(nullptr);
  EXPECT_LT(heap_bytes() - before, on_gpu() ? 8 << 20 : 1 << 18);
  const Tensor sevens = Tensor::of(x.tensor().shape(), std::vector<float>(x.tensor().count(), 7));
  EXPECT_TRUE(is_close(y.read(), sevens, 0));
}

TEST_P(Cases, T9_BadPointersAreRefused) {
  Context context = build_of(affine(1)).context();
  const Tensor x = noise({4});
  Tensor null(float32, {4}, nullptr, 16);
  EXPECT_ERROR(context.run({{"x", null}}), "Input 'x' has 16 bytes, but its address is null");
  EXPECT_ERROR(context.run({&x, 1}, {&null, 1}),
               "Output 'y' has 16 bytes, but its address is null");
  if (!on_gpu()) return;
  UserBuffer on_device(true, x);
  EXPECT_ERROR(run(build(parse(affine(1)), {"cpu"}), on_device.tensor()), "is in GPU memory");
}

TEST_P(Cases, T9_GarbageLeavesNoTrace) {
  const Engine engine = build_of(attention());
  Context context = engine.context();
  const Tensor x = noise({2, 16, 64});
  const Tensor first = run(context, engine, x);
  const Tensor garbage = Tensor::of({3, 16, 64}, std::vector<float>(3 * 16 * 64, NAN));
  EXPECT_THAT(values(run(context, engine, garbage)), ::testing::Each(::testing::IsNan()));
  std::memcpy(garbage.data(), heavy().data() + 1, garbage.bytes());
  run(context, engine, garbage);
  EXPECT_TRUE(same_bits(run(context, engine, x), first));
}

TEST_P(Cases, T9_AForkedChildRunsOrIsTold) {
  const Engine engine = build_of(convolutions(2));
  const Tensor x = noise({1, 3, 128, 128});
  Context context = engine.context();
  const Tensor first = run(context, engine, x);
  EXPECT_TRUE(holds_in_forked_child([&] {
    if (!on_gpu()) return static_cast<bool>(is_close(run(context, engine, x), first));
    EXPECT_ERROR(run(context, engine, x), "fork");
    return !HasFailure();
  }));
  EXPECT_TRUE(same_bits(run(context, engine, x), first));
}

TEST_P(Cases, S1_OpenAxesNeverBecomeSizes) {
  const Shape one{1, 64, 64, 3};
  const Engine open = build_of(scorer(), {{{"x", {one, {20, 64, 64, 3}, {100, 64, 64, 3}}}}});
  EXPECT_THAT(open.outputs()[0].shape, ElementsAre(kOpen, 1));
  EXPECT_ERROR(open.allocate(float32, open.inputs()[0].shape), "open");
  const Engine fixed = build_of(scorer(), {{{"x", ShapeRange::exactly(one)}}});
  EXPECT_EQ(fixed.inputs()[0].shape, one);
  EXPECT_THAT(fixed.outputs()[0].shape, ElementsAre(1, 1));
}

TEST_P(Cases, S2_AFixedBatchRunsRowByRow) {
  const Model model = parse(fixed_batch());
  const Tensor x = noise({3, 1, 4, 4});
  EXPECT_ERROR(run(build(model, {GetParam()}), x), "axis 0");
  const std::string file = build(model, {.device = GetParam(), .max_batch = 3}).serialize();
  const Engine engine = deserialize(bytes_of(file), {GetParam()});
  Job job(engine, x);
  Context context = engine.context();
  job.enqueue(context, nullptr);
  EXPECT_TRUE(is_close(job.result(), reference_by_row(model, x)));
  EXPECT_ERROR(run(engine, noise({4, 1, 4, 4})), "at most 3");
}

TEST_P(Cases, S3_EqualRowsGiveEqualRows) {
  const Engine engine = build_of(attention(), {}, Precision::fp16);
  const Tensor row = noise({1, 16, 64});
  std::vector<float> rows;
  for (int i = 0; i < 5; ++i) std::ranges::copy(values(row), std::back_inserter(rows));
  const std::vector y = values(run(engine, Tensor::of({5, 16, 64}, rows)));
  EXPECT_TRUE(std::equal(y.begin() + row.count(), y.end(), y.begin()));
  EXPECT_TRUE(is_close(Tensor::of(row.shape(), std::vector(y.begin(), y.begin() + row.count())),
                       reference(engine.model(), row), 1e-2));
}

TEST_P(Cases, S4_ANewWidthEachCallCompilesNothing) {
  const Engine engine =
      build_of(convolutions(3), {{{"x", {{1, 3, 32, 10}, {1, 3, 32, 320}, {1, 3, 32, 1200}}}}});
  const Silence silence;
  Context context = engine.context();
  for (const int width : {10, 1200, 11, 57, 320, 133, 641}) {
    const Tensor x = noise({1, 3, 32, width});
    EXPECT_TRUE(is_close(run(context, engine, x), reference(engine.model(), x))) << width;
  }
}

TEST_P(Cases, S5_AnInputDecidesASlice) {
  const Engine engine = build_of(slice_to_input());
  EXPECT_THAT(values(run(engine, Tensor::of<int64_t>({1}, {3}))), ElementsAre(0, 1, 2));
  EXPECT_THAT(engine.output_bounds(engine.typical_shapes()), ElementsAre(Shape{10}));
}

TEST_P(Cases, S6_TheDataDecidesAShape) {
  const Engine engine = build_of(nonzero());
  EXPECT_THAT(engine.output_shapes(engine.typical_shapes()), ElementsAre(Shape{2, kOpen}));
  Context context = engine.context();
  EXPECT_TRUE(same_bits(run(context, engine, Tensor::of<float>({2, 3}, {1, 0, 2, 0, 0, 3})),
                        Tensor::of<int64_t>({2, 3}, {0, 0, 1, 0, 2, 2})));
  EXPECT_THAT(run(context, engine, Tensor(float32, {2, 3})).shape(), ElementsAre(2, 0));
}

TEST_P(Cases, S6_SizesThatTheDataDecidesHaveBounds) {
  const auto bound = [](const std::string& model) {
    const Engine engine = build_of(model);
    return engine.output_bounds(engine.typical_shapes())[0];
  };
  EXPECT_THAT(bound(nonzero()), ElementsAre(2, 6));
  EXPECT_THAT(bound(suppression()), ElementsAre(2 * 5, 3));
  EXPECT_THAT(bound(zeros_of_length()), ElementsAre(kOpen));
}

TEST_P(Cases, S7_AnEmptyPastNeedsNoMemory) {
  const Tensor step = noise({1, 2, 1, 4});
  const Tensor past(float32, {1, 2, 0, 4}, nullptr, 0);
  EXPECT_TRUE(
      same_bits(build_of(append_step()).context().run({{"past", past}, {"step", step}})[0], step));
}

TEST_P(Cases, S8_MemoryFollowsTheActualShape) {
  const Shape small{1, 3, 64, 64};
  const auto scratch = [&](const Shape& max) {
    const Engine engine = build_of(convolutions(10), {{{"x", {small, small, max}}}});
    Context context = engine.context();
    run(context, engine, noise(small));
    return context.scratch_bytes();
  };
  const size_t tight = scratch(small);
  EXPECT_GT(tight, 0);
  EXPECT_LE(scratch({1, 3, 4096, 4096}), 2 * tight);
}

}  // namespace
}  // namespace stoker::testing
