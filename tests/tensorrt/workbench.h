#pragma once

#include <mutex>

#include "NvOnnxParser.h"
#include "engine/support/device.h"

namespace stoker::testing {

using namespace nvinfer1;  // NOLINT(google-build-using-namespace): as TensorRT's users do.
using std::unique_ptr;

/// The call must fail, and log one error that has this text.
#define EXPECT_REFUSED(call, text) \
  EXPECT_FALSE(call);              \
  EXPECT_THAT(log.take(), ::testing::ElementsAre(::testing::HasSubstr(text)))

/// Keeps warnings and errors. Like the loggers of version 7, it isn't noexcept.
class Log : public ILogger {
 public:
  void log(Severity severity, const char* message) override {
    const std::lock_guard lock(mutex_);
    if (severity <= Severity::kWARNING) messages_.emplace_back(message);
  }
  std::vector<std::string> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(messages_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::string> messages_;
};

inline Dims dims(const Shape& shape) {
  Dims result{static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, result.d);
  return result;
}

inline Shape shape(const Dims& dims) { return {dims.d, dims.d + std::max(dims.nbDims, 0)}; }

/// A builder's objects, in true FP32. It expects every message that is logged to be taken.
struct Workbench {
  Workbench() { config->clearFlag(BuilderFlag::kTF32); }
  ~Workbench() { EXPECT_THAT(log.take(), ::testing::IsEmpty()); }

  bool parse(const std::string& model) {
    return unique_ptr<nvonnxparser::IParser>(nvonnxparser::createParser(*network, log))
        ->parse(model.data(), model.size());
  }

  void add_profile(const char* input, const Shape& min, const Shape& opt, const Shape& max) {
    IOptimizationProfile* const profile = builder->createOptimizationProfile();
    profile->setDimensions(input, OptProfileSelector::kMIN, dims(min));
    profile->setDimensions(input, OptProfileSelector::kOPT, dims(opt));
    profile->setDimensions(input, OptProfileSelector::kMAX, dims(max));
    config->addOptimizationProfile(profile);
  }

  /// By way of its serialised form.
  unique_ptr<ICudaEngine> build(const std::string& model = {}) {
    if (!model.empty()) parse(model);
    const unique_ptr<IHostMemory> plan(builder->buildSerializedNetwork(*network, *config));
    if (!plan) throw Error(::testing::PrintToString(log.take()));
    return load(*plan);
  }

  unique_ptr<ICudaEngine> load(const IHostMemory& plan) {
    const unique_ptr<IRuntime> runtime(createInferRuntime(log));
    return unique_ptr<ICudaEngine>(runtime->deserializeCudaEngine(plan.data(), plan.size()));
  }

  Log log;
  unique_ptr<IBuilder> builder{createInferBuilder(log)};
  unique_ptr<INetworkDefinition> network{builder->createNetworkV2(0)};
  unique_ptr<IBuilderConfig> config{builder->createBuilderConfig()};
};

/// This interface has no choice of device, so of "cpu" and "cuda" only the machine's own runs.
class TensorRtTest : public DeviceTest, protected Workbench {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (!on_gpu() && gpu_count() > 0) GTEST_SKIP() << "The interface takes the GPU.";
  }

  static unique_ptr<IExecutionContext> context_of(const unique_ptr<ICudaEngine>& engine) {
    return unique_ptr<IExecutionContext>(engine->createExecutionContext());
  }

  /// Runs a float model of one input and one output by tensor names.
  static Tensor run(IExecutionContext& context, const Tensor& x) {
    const char* const input = context.getEngine().getIOTensorName(0);
    const char* const output = context.getEngine().getIOTensorName(1);
    EXPECT_TRUE(context.setInputShape(input, dims(x.shape())));
    const UserBuffer in(on_gpu(), x);
    const UserBuffer out(on_gpu(), stoker::DataType::float32,
                         shape(context.getTensorShape(output)));
    context.setInputTensorAddress(input, in.data());
    context.setTensorAddress(output, out.data());
    EXPECT_TRUE(context.enqueueV3(nullptr));
    return out.read();
  }
};

/// Gives an output host memory, and keeps what it is told.
struct Allocator : IOutputAllocator {
  void* reallocateOutput(const char* /*name*/, void* /*current*/, uint64_t size,
                         uint64_t /*alignment*/) override {
    memory.resize(size);
    return memory.data();
  }
  void notifyShape(const char* /*name*/, const Dims& dims) override { notified = shape(dims); }
  Tensor tensor(stoker::DataType type) { return {type, notified, memory.data(), memory.size()}; }

  std::vector<char> memory;
  Shape notified;
};

}  // namespace stoker::testing
