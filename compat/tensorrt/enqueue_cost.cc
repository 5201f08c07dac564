// Prints the host's median time in Context::enqueue and in enqueueV3, for one model.

#include <fmt/core.h>

#include <chrono>

#include "NvInferRuntime.h"
#include "cli/common/made_up.h"
#include "cli/common/measure.h"
#include "common/logger.h"
#include "compat/tensorrt/src/types.h"
#include "stoker/error.h"

namespace stoker {
namespace {

/// Waits after each call, so that a full queue never counts.
double median_microseconds(Context& context, const std::function<void()>& enqueue) {
  std::vector<double> times(2000);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    context.wait(context.stream());
  }
  return cli::Distribution(times).median();
}

void compare(const Engine& engine) {
  const std::string bytes = engine.serialize();
  const std::unique_ptr<nvinfer1::IRuntime> runtime(nvinfer1::createInferRuntime(gLogger));
  const std::unique_ptr<nvinfer1::ICudaEngine> loaded(
      runtime->deserializeCudaEngine(bytes.data(), bytes.size()));
  const std::unique_ptr<nvinfer1::IExecutionContext> theirs(
      loaded ? loaded->createExecutionContext() : nullptr);
  if (!theirs) throw Error("The engine didn't load.");

  Context ours = engine.context();
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs(engine.outputs().size());
  for (const Shape& shape : engine.typical_shapes()) {
    const TensorInfo& input = engine.inputs()[inputs.size()];
    ours.copy(cli::random_input(input, shape), inputs.emplace_back(), ours.stream());
    theirs->setInputShape(input.name.c_str(), tensorrt::to_dims(shape));
    theirs->setTensorAddress(input.name.c_str(), inputs.back().data());
  }
  ours.run(inputs, outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    theirs->setTensorAddress(engine.outputs()[i].name.c_str(), outputs[i].data());
  }

  auto* const stream = static_cast<cudaStream_t>(ours.stream());
  const double own = median_microseconds(ours, [&] { ours.enqueue(inputs, outputs, stream); });
  const double v3 = median_microseconds(ours, [&] {
    if (!theirs->enqueueV3(stream)) throw Error("enqueueV3 failed.");
  });
  fmt::print("enqueue {:.2f} us, enqueueV3 {:.2f} us\n", own, v3);
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) try {
  if (argc != 2) throw stoker::Error("Usage: enqueue_cost MODEL");
  stoker::compare(stoker::build(argv[1]));
} catch (const stoker::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
