// The cases of tests/engine/user_cases_test.cc, through TensorRT's calls.

#include <cmath>

#include "NvCaffeParser.h"
#include "tensorrt/workbench.h"

namespace stoker::testing {
namespace {

using ::testing::ElementsAre;
using enum stoker::DataType;

/// One enqueueV2 of a model with one input and one float output, with buffers of its own.
class Job {
 public:
  Job(IExecutionContext& context, const Tensor& x)
      : first_(2 * context.getOptimizationProfile()),
        dims_(dims(x.shape())),
        input_(gpu_count() > 0, x),
        output_(gpu_count() > 0, float32, output_shape(context)) {}

  bool enqueue(IExecutionContext& context, cudaStream_t stream) const {
    std::vector<void*> bindings(first_);  // It ends after its own profile's entries.
    bindings.insert(bindings.end(), {input_.data(), output_.data()});
    return context.setBindingDimensions(first_, dims_) &&
           context.enqueueV2(bindings.data(), stream, nullptr);
  }
  UserBuffer& input() { return input_; }
  Tensor result() const { return output_.read(); }

 private:
  Shape output_shape(IExecutionContext& context) const {
    context.setBindingDimensions(first_, dims_);
    return shape(context.getBindingDimensions(first_ + 1));
  }

  int first_;
  Dims dims_;
  UserBuffer input_, output_;
};

class Cases : public TensorRtTest {
 protected:
  void add_images(int64_t rows, int64_t min, int64_t opt, int64_t max) {
    add_profile("images:0", {1, min, min, 3}, {1, opt, opt, 3}, {rows, max, max, 3});
  }
  static Tensor expected(const std::string& model, const Tensor& x) {
    return reference(testing::parse(model), x);
  }
};
ON_EACH_DEVICE(Cases, "cpu", "cuda");

TEST_P(Cases, T1_NewThreadsStreamsAndBuffersEachRun) {
  add_images(1, 10, 80, 500);
  add_images(1, 10, 80, 500);
  const auto engine = build(detector());
  const Tensor x = noise({1, 80, 80, 3});
  const Tensor first = run(*context_of(engine), x);
  EXPECT_TRUE(is_close(first, expected(detector(), x)));
  std::vector<unique_ptr<IExecutionContext>> contexts;
  for (int i = 0; i < soak_threads(); ++i)
    contexts.emplace_back(context_of(engine))->setOptimizationProfile(i % 2);
  soak(on_gpu(), [&](int thread) {
    const Job job(*contexts[thread], x);
    const UserStream stream(on_gpu());
    EXPECT_TRUE(job.enqueue(*contexts[thread], stream));
    stream.synchronize();
    EXPECT_TRUE(same_bits(job.result(), first));
  });
}

TEST_P(Cases, T2_LoadingAndReleasingAtOnce) {
  add_images(1, 32, 32, 32);
  const unique_ptr<IHostMemory> plan(build(detector())->serialize());
  const Tensor x = noise({1, 32, 32, 3});
  const Tensor first = run(*context_of(load(*plan)), x);
  soak(on_gpu(), [&](int) {
    auto context = context_of(load(*plan));
    EXPECT_EQ(context->getEngine().getNbBindings(), 2);
    const Job job(*context, x);
    const UserStream stream(on_gpu());
    for (int i = 0; i < 5; ++i) EXPECT_TRUE(job.enqueue(*context, stream));
    context.reset();
    stream.synchronize();
    EXPECT_TRUE(same_bits(job.result(), first));
  });
}

TEST_P(Cases, T3_ContextsTakeAnyProfileInAnyOrder) {
  add_images(8, 16, 16, 16);
  add_images(1, 32, 32, 32);
  const auto engine = build(detector());
  const auto check = [&](IExecutionContext& context, int profile, int rows) {
    const Tensor x = noise({rows, 16 << profile, 16 << profile, 3});
    EXPECT_TRUE(context.setOptimizationProfileAsync(profile, nullptr));
    EXPECT_TRUE(is_close(run(context, x), expected(detector(), x)));
  };
  const auto one = context_of(engine);
  for (const int profile : {0, 1, 0, 1}) check(*one, profile, 1);
  check(*context_of(engine), 0, 1);
  in_threads(8, [&](int thread) { check(*context_of(engine), 0, thread + 1); });
}

TEST_P(Cases, T3_ContextsShareAResizedCaffeModel) {
  const HeavyCaffe files;
  const unique_ptr<nvcaffeparser1::ICaffeParser> parser(nvcaffeparser1::createCaffeParser());
  const auto* const blobs = parser->parse(files.prototxt.c_str(), files.caffemodel.c_str(),
                                          *network, nvinfer1::DataType::kFLOAT);
  ASSERT_NE(blobs, nullptr);
  network->markOutput(*blobs->find("y"));
  network->getInput(0)->setDimensions(Dims4(-1, 1024, -1, -1));
  const std::array x{noise({8, 1024, 1, 1}), noise({1, 1024, 2, 3})};
  add_profile("x", {1, 1024, 1, 1}, {4, 1024, 1, 1}, x[0].shape());
  add_profile("x", x[1].shape(), x[1].shape(), x[1].shape());
  const auto engine = build();
  const Model model = Model::read(files.prototxt, files.caffemodel);
  const std::array y{reference(model, x[0]), reference(model, x[1])};
  const auto check = [&](IExecutionContext& context, int profile, int rows) {
    EXPECT_TRUE(context.setOptimizationProfileAsync(profile, nullptr));
    EXPECT_TRUE(is_close(run(context, first_rows(x[profile], rows)), first_rows(y[profile], rows)));
  };
  const auto one = context_of(engine);
  for (const int profile : {1, 0, 1}) check(*one, profile, 1);
  in_threads(8, [&](int thread) { check(*context_of(engine), 0, thread + 1); });
}

TEST_P(Cases, T4_ContextsAlternateOnDifferentProfiles) {
  add_images(1, 16, 16, 16);
  add_images(2, 32, 40, 48);
  const auto engine = build(detector());
  const std::array x{noise({1, 16, 16, 3}), noise({2, 40, 40, 3})};
  const std::array contexts{context_of(engine), context_of(engine)};
  contexts[1]->setOptimizationProfile(1);
  const std::array first{run(*contexts[0], x[0]), run(*contexts[1], x[1])};
  for (int i = 0; i < 200; ++i)
    ASSERT_TRUE(same_bits(run(*contexts[i % 2], x[i % 2]), first[i % 2]));
}

TEST_P(Cases, T5_ThreadsTakeTurnsOnOneContext) {
  add_images(1, 40, 40, 40);
  const auto engine = build(detector());
  const auto shared = context_of(engine);
  in_threads(2, [&](int thread) {
    const Tensor x = noise({1, 40, 40, 3}, thread);
    const Tensor alone = run(*context_of(engine), x);
    const UserStream stream(on_gpu());
    const Job job(*shared, x);
    for (int i = 0; i < 50; ++i) {
      ASSERT_TRUE(job.enqueue(*shared, stream));
      stream.synchronize();
      ASSERT_TRUE(same_bits(job.result(), alone));
    }
  });
}

TEST_P(Cases, T6_ACaptureOfTheFirstEnqueueSurvivesALargerShape) {
  if (!on_gpu()) GTEST_SKIP() << "The CPU has no streams.";
  add_profile("ids", {1}, {4}, {100'000});
  const auto context = context_of(build(embedding()));
  UserBuffer ids(true, int32, {100'000});
  const UserBuffer rows(true, float32, {100'000, 4});
  const UserBuffer next(true, int32, {100'000});
  const UserStream stream(true);
  const auto enqueue = [&](int64_t count) {
    context->setBindingDimensions(0, dims({count}));
    EXPECT_TRUE(context->enqueueV2(std::array{ids.data(), rows.data(), next.data()}.data(), stream,
                                   nullptr));
  };
  const auto replay = stream.capture([&] { enqueue(2); });
  ids.write(Tensor(int32, {100'000}));
  enqueue(100'000);
  stream.synchronize();
  ids.write(Tensor::of<int32_t>({3}, {4, 7, 9}));
  replay();
  Tensor result = next.read();
  result.resize({3});
  EXPECT_THAT(values<int32_t>(result), ElementsAre(5, 8, 1));
}

/// Its name keeps it out of the GPU suite, since compute-sanitizer would report the fault.
TEST(DeviceFault, T7_EveryCallSaysToRestart) {
  if (gpu_count() == 0) GTEST_SKIP() << "There is no GPU.";
  const auto child = [] {
    alarm(60);
    {
      Workbench bench;
      Log& log = bench.log;
      const auto engine = bench.build(affine(1));
      const unique_ptr<IExecutionContext> context(engine->createExecutionContext());
      const Job job(*context, noise({4}));
      EXPECT_TRUE(job.enqueue(*context, nullptr));
      break_the_gpu();
      EXPECT_REFUSED(job.enqueue(*context, nullptr), "restart");
      EXPECT_REFUSED(engine->createExecutionContext(), "restart");
      EXPECT_REFUSED(bench.builder->buildSerializedNetwork(*bench.network, *bench.config),
                     "restart");
    }
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(child(), ::testing::ExitedWithCode(0), "");
}

TEST_P(Cases, T8_TwoStreamsAndThenManyShapes) {
  add_images(1, 10, 80, 500);
  const auto engine = build(detector());
  const auto context = context_of(engine);
  const std::array x{noise({1, 300, 300, 3}), noise({1, 40, 60, 3})};
  const std::array jobs{Job(*context, x[0]), Job(*context, x[1])};
  const std::array streams{UserStream(on_gpu()), UserStream(on_gpu())};
  for (int i = 0; i < 10; ++i) EXPECT_TRUE(jobs[i % 2].enqueue(*context, streams[i % 2]));
  for (const int i : {0, 1}) {
    streams[i].synchronize();
    EXPECT_TRUE(same_bits(jobs[i].result(), run(*context_of(engine), x[i])));
  }

  const auto simple = context_of(Workbench().build(affine(2)));
  int64_t before = 0;
  for (int i = 0; i < 1000; ++i) {
    if (i == 200) before = heap_bytes();
    run(*simple, noise({i / 32 + 1, i % 32 + 1}));
  }
  EXPECT_LT(heap_bytes() - before, on_gpu() ? 8 << 20 : 1 << 17);
}

TEST_P(Cases, T9_BadPointersGarbageAndForks) {
  const auto context = context_of(build(attention()));
  const Tensor x = noise({1, 16, 64});
  const Tensor y(float32, x.shape());
  context->setInputShape("x", dims(x.shape()));
  EXPECT_REFUSED(context->executeV2(nullptr), "null");
  EXPECT_REFUSED(context->executeV2(std::array<void*, 2>{x.data()}.data()),
                 "'y' has 4096 bytes, but its address is null");
  EXPECT_REFUSED(context->enqueueV3(nullptr), "'x' has 4096 bytes, but its address is null");
  run(*context, Tensor::of(x.shape(), std::vector<float>(x.count(), NAN)));
  const auto execute = [&] { return context->executeV2(std::array{x.data(), y.data()}.data()); };
  EXPECT_TRUE(holds_in_forked_child([&] { return execute() != on_gpu(); }));
  EXPECT_TRUE(execute());
  EXPECT_TRUE(is_close(y, expected(attention(), x)));
}

TEST_P(Cases, S1_AnOpenAxisIsNamedAndAFixedOneNeedsNoCall) {
  const Shape one{1, 64, 64, 3};
  const Tensor x = noise(one);
  const Tensor y(float32, {1, 1});
  const std::array bindings{x.data(), y.data()};
  add_profile("x", one, {20, 64, 64, 3}, {100, 64, 64, 3});
  builder->setMaxBatchSize(100);
  EXPECT_REFUSED(context_of(build(scorer()))->executeV2(bindings.data()),
                 "Axis 0 ('n') of input 'x' is open");

  Workbench other;
  other.add_profile("x", one, one, one);
  const auto fixed = other.build(scorer());
  EXPECT_EQ(shape(fixed->getBindingDimensions(0)), one);
  EXPECT_THAT(shape(fixed->getTensorShape("score")), ElementsAre(1, 1));
  EXPECT_TRUE(context_of(fixed)->executeV2(bindings.data()));
  EXPECT_TRUE(is_close(y, expected(scorer(), x)));
}

TEST_P(Cases, S2_AFixedBatchRunsRowByRow) {
  const Tensor x = noise({2, 1, 4, 4});
  const Tensor both = reference_by_row(testing::parse(fixed_batch()), x);
  const UserBuffer in(on_gpu(), x);
  UserBuffer out(on_gpu(), float32, {2, 3});
  const std::array bindings{in.data(), out.data()};
  EXPECT_REFUSED(context_of(build(fixed_batch()))->execute(2, bindings.data()),
                 "model fixes axis 0 at 1");

  builder->setMaxBatchSize(2);
  const auto engine = build();
  EXPECT_THAT(shape(engine->getBindingDimensions(0)), ElementsAre(2, 1, 4, 4));
  EXPECT_THAT(shape(engine->getBindingDimensions(1)), ElementsAre(2, 3));
  const auto context = context_of(engine);
  const auto check = [&](bool succeeded, const Tensor& wanted) {
    EXPECT_TRUE(succeeded);
    EXPECT_TRUE(is_close(out.read(), wanted));
    out.write(Tensor(float32, {2, 3}));
  };
  const Tensor first_only = both.cast(float32);
  std::ranges::fill(first_only.values<float>().subspan(3), 0);
  check(context->execute(2, bindings.data()), both);
  check(context->execute(1, bindings.data()), first_only);
  check(context->executeV2(bindings.data()), both);
  if (!on_gpu()) return;
  const UserBuffer small(true, float32, {1, 3});
  EXPECT_REFUSED(context->executeV2(std::array{in.data(), small.data()}.data()),
                 "its buffer has 12");
}

TEST_P(Cases, S3_EqualRowsGiveEqualRows) {
  config->setFlag(BuilderFlag::kFP16);
  const std::vector row = values(noise({1, 16, 64}));
  std::vector<float> rows;
  for (int i = 0; i < 5; ++i) rows.insert(rows.end(), row.begin(), row.end());
  const Tensor x = Tensor::of({5, 16, 64}, rows);
  const Tensor y = run(*context_of(build(attention())), x);
  EXPECT_TRUE(std::ranges::equal(y.values<float>().subspan(row.size()),
                                 y.values<float>().first(4 * row.size())));
  EXPECT_TRUE(is_close(y, expected(attention(), x), 1e-2));
}

TEST_P(Cases, S4_ANewWidthEachCall) {
  add_profile("x", {1, 3, 32, 10}, {1, 3, 32, 320}, {1, 3, 32, 1200});
  const auto context = context_of(build(convolutions(3)));
  for (const int width : {10, 1200, 57}) {
    const Tensor x = noise({1, 3, 32, width});
    EXPECT_TRUE(is_close(run(*context, x), expected(convolutions(3), x))) << width;
  }
}

TEST_P(Cases, S5_AnInputDecidesASlice) {
  const auto context = context_of(build(slice_to_input()));
  const int64_t end = 3;
  const UserBuffer y(on_gpu(), Tensor(float32, {4}));
  context->setInputTensorAddress("end", &end);
  context->setTensorAddress("y", y.data());
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_THAT(shape(context->getTensorShape("y")), ElementsAre(3));
  EXPECT_THAT(values(y.read()), ElementsAre(0, 1, 2, 0));
}

TEST_P(Cases, S6_TheDataDecidesAShape) {
  const auto context = context_of(build(nonzero()));
  EXPECT_THAT(shape(context->getTensorShape("y")), ElementsAre(2, -1));
  EXPECT_EQ(context->getMaxOutputSize("y"), 2 * 6 * sizeof(int64_t));
  UserBuffer x(on_gpu(), Tensor::of<float>({2, 3}, {1, 0, 2, 0, 0, 3}));
  Allocator y;
  context->setTensorAddress("x", x.data());
  context->setOutputAllocator("y", &y);
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_TRUE(same_bits(y.tensor(int64), Tensor::of<int64_t>({2, 3}, {0, 0, 1, 0, 2, 2})));
  x.write(Tensor(float32, {2, 3}));
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_THAT(y.notified, ElementsAre(2, 0));
}

TEST_P(Cases, S7_AnEmptyPastNeedsNoMemory) {
  add_profile("past", {1, 2, 0, 4}, {1, 2, 8, 4}, {1, 2, 16, 4});
  const auto context = context_of(build(append_step()));
  const Tensor step = noise({1, 2, 1, 4});
  const Tensor y(float32, step.shape());
  context->setInputShape("past", Dims4(1, 2, 0, 4));
  ASSERT_TRUE(context->executeV2(std::array<void*, 3>{nullptr, step.data(), y.data()}.data()));
  EXPECT_TRUE(same_bits(y, step));
}

TEST_P(Cases, S8_MemoryFollowsTheActualShape) {
  const Shape small{1, 3, 64, 64};
  add_profile("x", small, small, {1, 3, 4096, 4096});
  const auto engine = build(convolutions(10));
  const int64_t before = heap_bytes();
  const auto context = context_of(engine);
  EXPECT_TRUE(is_close(run(*context, noise(small)), expected(convolutions(10), noise(small))));
  EXPECT_EQ(engine->getDeviceMemorySize(), 0);
  EXPECT_LT(heap_bytes() - before, 16 << 20);  // One activation at the maximum has 512 MB.
}

}  // namespace
}  // namespace stoker::testing
