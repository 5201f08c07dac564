// Classifies digits in the style of TensorRT 7: binding indices, destroy(), and the samples'
// helpers.
//
//   tensorrt7 examples/digits/model.onnx examples/digits/seven.npy

#include "NvInfer.h"
#include "NvOnnxParser.h"
#include "common/buffers.h"
#include "common/logger.h"
#include "digit.h"

using namespace nvinfer1;

namespace {

ICudaEngine* build(const char* path) {
  IBuilder* builder = createInferBuilder(gLogger);
  INetworkDefinition* network = builder->createNetworkV2(
      1U << static_cast<int>(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH));
  nvonnxparser::IParser* parser = nvonnxparser::createParser(*network, gLogger);
  IBuilderConfig* config = builder->createBuilderConfig();
  config->setMaxWorkspaceSize(16_MiB);
  if (builder->platformHasFastFp16()) config->setFlag(BuilderFlag::kFP16);

  IOptimizationProfile* profile = builder->createOptimizationProfile();
  profile->setDimensions("image", OptProfileSelector::kMIN, Dims4(1, 1, kSide, kSide));
  profile->setDimensions("image", OptProfileSelector::kOPT, Dims4(2, 1, kSide, kSide));
  profile->setDimensions("image", OptProfileSelector::kMAX, Dims4(4, 1, kSide, kSide));
  config->addOptimizationProfile(profile);

  const bool parsed = parser->parseFromFile(path, static_cast<int>(ILogger::Severity::kWARNING));
  ICudaEngine* engine = parsed ? builder->buildEngineWithConfig(*network, *config) : nullptr;
  config->destroy();
  parser->destroy();
  network->destroy();
  builder->destroy();
  return engine;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<float> image;
  if (!read_arguments(argc, argv, image)) return 2;
  gLogger.setReportableSeverity(ILogger::Severity::kWARNING);
  const std::shared_ptr<ICudaEngine> engine(build(argv[1]), samplesCommon::InferDeleter());
  if (!engine) return 1;
  const samplesCommon::SampleUniquePtr<IExecutionContext> context(engine->createExecutionContext());
  if (!context) return 1;

  context->setBindingDimensions(engine->getBindingIndex("image"), Dims4(1, 1, kSide, kSide));
  samplesCommon::BufferManager buffers(engine, 0, context.get());
  std::copy(image.begin(), image.end(), static_cast<float*>(buffers.getHostBuffer("image")));
  buffers.copyInputToDevice();
  if (!context->executeV2(buffers.getDeviceBindings().data())) return 1;
  buffers.copyOutputToHost();

  const Dims scores = context->getBindingDimensions(engine->getBindingIndex("probabilities"));
  print_best(static_cast<const float*>(buffers.getHostBuffer("probabilities")), scores.d[1]);
}
