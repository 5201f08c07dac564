#pragma once

#include "compat/tensorrt/src/bindings.h"
#include "compat/tensorrt/src/reporter.h"

namespace stoker::tensorrt {

using SharedBindings = std::shared_ptr<const Bindings>;

/// All are handles on the shared bindings, so they may be released in any order.
std::unique_ptr<nvinfer1::ICudaEngine> make_engine(SharedBindings bindings,
                                                   const Reporter& reporter);
std::unique_ptr<nvinfer1::IExecutionContext> make_context(SharedBindings bindings,
                                                          const Reporter& reporter);
std::unique_ptr<nvinfer1::IEngineInspector> make_inspector(Engine engine, const Reporter& reporter);

inline nvinfer1::ICudaEngine* wrap(Engine engine, const Reporter& reporter) {
  auto bindings = std::make_shared<Bindings>(std::move(engine), reporter.predates_version_10());
  return make_engine(std::move(bindings), reporter).release();
}

}  // namespace stoker::tensorrt
