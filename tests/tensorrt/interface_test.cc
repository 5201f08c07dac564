// The calls of both generations of TensorRT, and their traps.

#include <fstream>

#include "NvCaffeParser.h"
#include "NvInferPlugin.h"
#include "tensorrt/workbench.h"

namespace stoker::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using enum stoker::DataType;
using Type = nvinfer1::DataType;

class Interface : public TensorRtTest {};
ON_EACH_DEVICE(Interface, "cpu", "cuda");

TEST_P(Interface, EachProfileHasItsOwnBindings) {
  add_profile("x", {1, 64, 64, 3}, {2, 64, 64, 3}, {4, 64, 64, 3});
  add_profile("x", {8, 64, 64, 3}, {8, 64, 64, 3}, {8, 64, 64, 3});
  const auto engine = build(scorer());
  EXPECT_EQ(engine->getNbBindings(), 4);
  EXPECT_EQ(engine->getNbIOTensors(), 2);
  EXPECT_EQ(engine->getBindingIndex("score [profile 1]"), 3);
  EXPECT_STREQ(engine->getBindingName(2), "x [profile 1]");
  EXPECT_TRUE(engine->bindingIsInput(2));
  EXPECT_EQ(engine->getTensorIOMode("score"), TensorIOMode::kOUTPUT);
  EXPECT_EQ(engine->getTensorIOMode("nothing"), TensorIOMode::kNONE);
  EXPECT_THAT(shape(engine->getBindingDimensions(1)), ElementsAre(-1, 1));
  EXPECT_THAT(shape(engine->getBindingDimensions(3)), ElementsAre(8, 1));
  EXPECT_EQ(engine->getProfileDimensions(0, 0, OptProfileSelector::kMAX).d[0], 4);
  EXPECT_EQ(engine->getProfileShape("x", 1, OptProfileSelector::kMIN).d[0], 8);
  EXPECT_REFUSED(engine->getBindingIndex("y") >= 0, "no tensor 'y'. There are: 'x', 'score'");
  EXPECT_REFUSED(engine->getBindingName(4), "no binding 4");
  EXPECT_REFUSED(engine->getTensorShape(nullptr).nbDims >= 0, "null");

  const auto context = context_of(engine);
  EXPECT_EQ(context->getMaxOutputSize("score"), 16);
  const char* missing = nullptr;
  EXPECT_EQ(context->inferShapes(1, &missing), 1);
  EXPECT_STREQ(missing, "x");
  EXPECT_REFUSED(context->setInputShape("x", Dims4(5, 64, 64, 3)),
                 "maximum of profile 0 is 4x64x64x3");
  EXPECT_REFUSED(context->setInputShape("x", Dims4(1, 32, 64, 3)), "model fixes axis 1 at 64");
  EXPECT_REFUSED(context->setInputShape("score", Dims2(1, 1)), "is an output");
  EXPECT_REFUSED(context->setOptimizationProfile(2), "no profile 2");

  ASSERT_TRUE(context->setOptimizationProfile(1));
  EXPECT_TRUE(context->allInputDimensionsSpecified());
  EXPECT_THAT(shape(context->getTensorStrides("x")), ElementsAre(64 * 64 * 3, 64 * 3, 3, 1));
  const Tensor x = noise({8, 64, 64, 3});
  const Tensor y(float32, {8, 1});
  ASSERT_TRUE(
      context->executeV2(std::array<void*, 4>{nullptr, nullptr, x.data(), y.data()}.data()));
  EXPECT_TRUE(is_close(y, reference(testing::parse(scorer()), x)));
}

TEST_P(Interface, Int64IsInt32ByBindingOnly) {
  add_profile("ids", {1}, {4}, {8});
  const auto engine = build(embedding());
  EXPECT_EQ(engine->getBindingDataType(0), Type::kINT32);
  EXPECT_EQ(engine->getTensorDataType("ids"), Type::kINT64);
  const auto context = context_of(engine);
  const UserBuffer rows(on_gpu(), float32, {3, 4});
  for (const stoker::DataType type : {int32, int64, int32}) {
    const UserBuffer ids(on_gpu(), Tensor::of<int>({3}, {-2, 0, 9}).cast(type));
    const UserBuffer next(on_gpu(), type, {3});
    const Dims three = dims({3});
    ASSERT_TRUE(type == int32 ? context->setBindingDimensions(0, three)
                              : context->setInputShape("ids", three));
    ASSERT_TRUE(context->executeV2(std::array{ids.data(), rows.data(), next.data()}.data()));
    EXPECT_THAT(values(next.read().cast(float32)), ElementsAre(-1, 1, 10));
  }
}

TEST_P(Interface, ExecuteV2SaysWhenItCannotTellTheGeneration) {
  add_profile("ids", {1}, {1}, {1});
  int32_t id = 4;
  int32_t next = 0;
  std::array<float, 4> row{};
  EXPECT_TRUE(
      context_of(build(embedding()))->executeV2(std::array<void*, 3>{&id, &row, &next}.data()));
  EXPECT_EQ(next, 5);
  EXPECT_THAT(log.take(), ElementsAre(HasSubstr("'ids' as int32"), HasSubstr("'next' as int32")));
}

TEST_P(Interface, ImplicitBatchesAreLeftOutOfDimensions) {
  network.reset(builder->createNetwork());
  parse(scorer());
  EXPECT_THAT(shape(network->getInput(0)->getDimensions()), ElementsAre(64, 64, 3));
  builder->setMaxBatchSize(4);
  ICudaEngine* const engine = builder->buildCudaEngine(*network);
  EXPECT_TRUE(engine->hasImplicitBatchDimension());
  EXPECT_EQ(engine->getMaxBatchSize(), 4);
  EXPECT_THAT(shape(engine->getBindingDimensions(1)), ElementsAre(1));
  IExecutionContext* const context = engine->createExecutionContext();
  engine->destroy();
  for (const int rows : {3, 1}) {
    const Tensor x = noise({rows, 64, 64, 3});
    const Tensor y(float32, {rows, 1});
    ASSERT_TRUE(context->execute(rows, std::array{x.data(), y.data()}.data()));
    EXPECT_TRUE(is_close(y, reference(testing::parse(scorer()), x), 1e-2));  // TF32 is on.
  }
  EXPECT_REFUSED(context->execute(5, std::array<void*, 2>{}.data()), "maximum");
  context->destroy();
}

TEST_P(Interface, ANetworksTensorsCanBeEdited) {
  parse(embedding());
  EXPECT_EQ(network->getNbLayers(), 4);
  network->getInput(0)->setName("tokens");
  network->getInput(0)->setDimensions(dims({2}));
  network->unmarkOutput(*network->getOutput(0));
  network->getOutput(0)->setType(Type::kFLOAT);
  const auto engine = build();
  EXPECT_EQ(engine->getNbIOTensors(), 2);
  EXPECT_THAT(values(run(*context_of(engine), Tensor::of<int64_t>({2}, {1, 2}))),
              ElementsAre(2, 3));
  EXPECT_STREQ(engine->getIOTensorName(0), "tokens");

  network->getInput(0)->setDimensions(Dims2(1, 1));
  EXPECT_THAT(log.take(), ElementsAre(HasSubstr("can't be 1x1")));
  EXPECT_REFUSED(builder->buildEngineWithConfig(*network, *config), "setDimensions");
}

TEST_P(Interface, CaffeBlobsAreBoundInTheOrderThatTheyAreMarked) {
  const std::string path = ::testing::TempDir() + "stoker_" + GetParam() + ".prototxt";
  std::ofstream(path) << R"(input: "x" input_shape { dim: [1, 1, 2, 2] }
      layer { type: "AbsVal" bottom: "x" top: "size" }
      layer { type: "Pooling" bottom: "size" top: "most" pooling_param { kernel_size: 2 } })";
  network.reset(builder->createNetwork());
  const unique_ptr<nvcaffeparser1::ICaffeParser> parser(nvcaffeparser1::createCaffeParser());
  EXPECT_REFUSED(parser->parse("absent.prototxt", nullptr, *network, Type::kFLOAT), "absent");
  const auto* const blobs = parser->parse(path.c_str(), nullptr, *network, Type::kFLOAT);
  std::remove(path.c_str());
  ASSERT_NE(blobs, nullptr);
  EXPECT_EQ(blobs->find("absent"), nullptr);
  network->markOutput(*blobs->find("most"));
  network->markOutput(*blobs->find("size"));
  blobs->find("x")->setDimensions(Dims3(1, 2, 3));
  builder->setMaxBatchSize(2);

  const auto engine = build();
  EXPECT_EQ(engine->getBindingIndex("most"), 1);
  EXPECT_THAT(shape(engine->getBindingDimensions(1)), ElementsAre(1, 1, 2));
  const Tensor x = Tensor::of<float>({1, 1, 2, 3}, {1, -2, 3, -4, 0, 1});
  const Tensor most(x.type(), {2});
  const Tensor size(x.type(), {6});
  ASSERT_TRUE(
      context_of(engine)->execute(1, std::array{x.data(), most.data(), size.data()}.data()));
  EXPECT_THAT(values(most), ElementsAre(4, 3));
}

TEST_P(Interface, AFixedBatchCanBeOpened) {
  parse(fixed_batch());
  network->getInput(0)->setDimensions(Dims4(-1, 1, 4, 4));
  add_profile("x", {1, 1, 4, 4}, {2, 1, 4, 4}, {4, 1, 4, 4});
  const Tensor x = noise({3, 1, 4, 4});
  EXPECT_TRUE(
      is_close(run(*context_of(build()), x), reference_by_row(testing::parse(fixed_batch()), x)));
}

TEST_P(Interface, FailuresAreLoggedWithTheirReasons) {
  EXPECT_TRUE(initLibNvInferPlugins(&log, ""));
  EXPECT_REFUSED(builder->buildEngineWithConfig(*network, *config), "network is empty");
  const unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, log));
  EXPECT_REFUSED(parser->parseFromFile("absent.onnx", 0), "absent.onnx");
  ASSERT_EQ(parser->getNbErrors(), 1);
  EXPECT_THAT(parser->getError(0)->desc(), HasSubstr("absent.onnx"));
  EXPECT_REFUSED(
      unique_ptr<IRuntime>(createInferRuntime(log))->deserializeCudaEngine("ptrt", 4, nullptr),
      "TensorRT plan");

  parse(affine(1));
  config->setFlag(BuilderFlag::kINT8);
  EXPECT_NE(build(), nullptr);
  EXPECT_THAT(log.take(), ElementsAre(HasSubstr("INT8")));
  config->setFlags(0);
  config->setDLACore(0);
  EXPECT_REFUSED(builder->buildSerializedNetwork(*network, *config), "DLA");
  config->setDLACore(-1);
  IOptimizationProfile* const partial = builder->createOptimizationProfile();
  partial->setDimensions("x", OptProfileSelector::kMIN, dims({1}));
  EXPECT_REFUSED(config->addOptimizationProfile(partial) >= 0, "kMIN, kOPT and kMAX for 'x'");
  EXPECT_REFUSED(builder->buildSerializedNetwork(*network, *config), "addOptimizationProfile");
}

/// Gives three batches from one buffer, unless it has a cache.
template <class Kind>
struct Batches : Kind {
  explicit Batches(bool on_gpu) : buffer(on_gpu, float32, {8, 32}) {}
  int32_t getBatchSize() const noexcept override { return 8; }
  bool getBatch(void** bindings, const char** names, int32_t count) noexcept override {
    EXPECT_THAT(std::vector<std::string>(names, names + count), ElementsAre("x"));
    if (given == 3) return false;
    const Tensor batch = noise({8, 32}, ++given);
    batch.values<float>()[0] = given == 2 ? -1.27F : 0;
    buffer.write(batch);
    *bindings = buffer.data();
    return true;
  }
  const void* readCalibrationCache(size_t& length) noexcept override {
    length = cache.size();
    return cache.data();
  }
  void writeCalibrationCache(const void* bytes, size_t length) noexcept override {
    cache.assign(static_cast<const char*>(bytes), length);
  }

  UserBuffer buffer;
  unsigned given = 0;
  std::string cache;
};

TEST_P(Interface, CalibratorsGiveBatchesOrACache) {
  const auto scales = [&] {
    const unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    if (!plan) throw Error(log.take().at(0));
    return deserialize({static_cast<const std::byte*>(plan->data()), plan->size()}).scales();
  };
  parse(perceptron());
  config->setFlag(BuilderFlag::kINT8);
  Batches<IInt8EntropyCalibrator2> first(on_gpu());
  config->setInt8Calibrator(&first);
  const Tensor x = noise({5, 32});
  EXPECT_TRUE(
      is_close(run(*context_of(build()), x), reference(testing::parse(perceptron()), x), 0.03));
  EXPECT_THAT(first.cache, ::testing::StartsWith("TRT-8601-EntropyCalibration2\nhidden: "));
  EXPECT_FLOAT_EQ(parse_scales(first.cache).at("x"), 0.01F);

  Batches<IInt8MinMaxCalibrator> second(on_gpu());
  second.cache = first.cache;
  config->setInt8Calibrator(&second);
  EXPECT_EQ(scales(), parse_scales(first.cache));
  EXPECT_EQ(second.given, 0);
  EXPECT_TRUE(network->getInput(0)->setDynamicRange(-254, 3));
  EXPECT_EQ(scales().at("x"), 2);
  config->setInt8Calibrator(nullptr);
  EXPECT_EQ(scales(), (Scales{{"x", 2}}));

  second.cache.clear();
  second.given = 3;
  config->setInt8Calibrator(&second);
  EXPECT_ERROR(scales(), "gave no batch");
}

TEST_P(Interface, ProfilersInspectorsAndAllocatorsAreServed) {
  struct Profiler : IProfiler {
    void reportLayerTime(const char* name, float /*milliseconds*/) override {
      if (throws) throw 1;
      names.emplace_back(name);
    }
    std::vector<std::string> names;
    bool throws = false;
  } profiler;
  const auto engine = build(affine(1));
  const auto context = context_of(engine);
  const Tensor x = Tensor::of<float>({2}, {1, 2});
  Allocator allocator;
  context->setProfiler(&profiler);
  context->setInputShape("x", dims({2}));
  context->setTensorAddress("x", x.data());
  context->setOutputAllocator("y", &allocator);
  ASSERT_TRUE(context->enqueueV3(nullptr));
  EXPECT_THAT(values(allocator.tensor(float32)), ElementsAre(3, 5));
  ASSERT_THAT(profiler.names, ElementsAre(HasSubstr("Mul")));
  profiler.throws = true;
  EXPECT_REFUSED(context->enqueueV3(nullptr), "callback threw");

  const unique_ptr<IEngineInspector> inspector(engine->createEngineInspector());
  EXPECT_EQ(engine->getNbLayers(), 1);
  EXPECT_EQ(inspector->getLayerInformation(0, LayerInformationFormat::kONELINE), profiler.names[0]);
  EXPECT_THAT(inspector->getEngineInformation(LayerInformationFormat::kJSON),
              HasSubstr("\"Layers\""));
}

TEST_P(Interface, TheInputConsumedEventIsRecorded) {
  if (!on_gpu()) GTEST_SKIP() << "The CPU has no events.";
  const auto context = context_of(build(affine(1)));
  const UserBuffer x(true, noise({4}));
  const UserBuffer y(true, float32, {4});
  const UserStream stream(true);
  cudaEvent_t event = nullptr;
  ASSERT_EQ(driver("cuEventCreate", &event, 0U), 0);
  context->setBindingDimensions(0, dims({4}));
  ASSERT_TRUE(context->enqueueV2(std::array{x.data(), y.data()}.data(), stream, &event));
  stream.synchronize();
  float milliseconds = 0;
  EXPECT_EQ(driver("cuEventElapsedTime", &milliseconds, event, event),
            0);  // Fails if never recorded.
  driver("cuEventDestroy_v2", event);
}

}  // namespace
}  // namespace stoker::testing
