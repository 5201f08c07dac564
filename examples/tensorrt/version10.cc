// Classifies digits in the style of TensorRT 10: a serialised plan, tensor names and enqueueV3. It
// needs a GPU.
//
//   tensorrt10 examples/digits/model.onnx examples/digits/seven.npy

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <cuda_runtime_api.h>

#include <memory>

#include "digit.h"

using namespace nvinfer1;

namespace {

class Logger : public ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kWARNING) std::cerr << message << '\n';
  }
};

std::unique_ptr<IHostMemory> build(const char* path, ILogger& logger) {
  const std::unique_ptr<IBuilder> builder(createInferBuilder(logger));
  const std::unique_ptr<INetworkDefinition> network(builder->createNetworkV2(0));
  const std::unique_ptr<nvonnxparser::IParser> parser(nvonnxparser::createParser(*network, logger));
  if (!parser->parseFromFile(path, 0)) return nullptr;

  const std::unique_ptr<IBuilderConfig> config(builder->createBuilderConfig());
  config->setMemoryPoolLimit(MemoryPoolType::kWORKSPACE, 1 << 24);
  config->setFlag(BuilderFlag::kFP16);
  IOptimizationProfile* profile = builder->createOptimizationProfile();
  for (auto which :
       {OptProfileSelector::kMIN, OptProfileSelector::kOPT, OptProfileSelector::kMAX}) {
    profile->setDimensions(network->getInput(0)->getName(), which, Dims4{1, 1, kSide, kSide});
  }
  config->addOptimizationProfile(profile);
  return std::unique_ptr<IHostMemory>(builder->buildSerializedNetwork(*network, *config));
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::cerr << cudaGetErrorString(status) << '\n';
  std::exit(1);
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<float> image;
  if (!read_arguments(argc, argv, image)) return 2;
  Logger logger;
  const std::unique_ptr<IHostMemory> plan = build(argv[1], logger);
  if (!plan) return 1;
  const std::unique_ptr<IRuntime> runtime(createInferRuntime(logger));
  const std::unique_ptr<ICudaEngine> engine(
      runtime->deserializeCudaEngine(plan->data(), plan->size()));
  if (!engine) return 1;
  const std::unique_ptr<IExecutionContext> context(engine->createExecutionContext());
  if (!context) return 1;

  std::vector<float> scores(context->getTensorShape("probabilities").d[1]);
  const size_t input_bytes = image.size() * sizeof(float);
  const size_t output_bytes = scores.size() * sizeof(float);
  void* input = nullptr;
  void* output = nullptr;
  cudaStream_t stream = nullptr;
  check(cudaMalloc(&input, input_bytes));
  check(cudaMalloc(&output, output_bytes));
  check(cudaStreamCreate(&stream));

  context->setTensorAddress("image", input);
  context->setTensorAddress("probabilities", output);
  check(cudaMemcpyAsync(input, image.data(), input_bytes, cudaMemcpyHostToDevice, stream));
  if (!context->enqueueV3(stream)) return 1;
  check(cudaMemcpyAsync(scores.data(), output, output_bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  print_best(scores.data(), static_cast<int>(scores.size()));

  check(cudaStreamDestroy(stream));
  check(cudaFree(input));
  check(cudaFree(output));
}
