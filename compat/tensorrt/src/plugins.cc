#include "NvInferPlugin.h"

bool initLibNvInferPlugins(void* logger, const char* /*libraryNamespace*/) {
  if (logger != nullptr) {
    static_cast<nvinfer1::ILogger*>(logger)->log(
        nvinfer1::ILogger::Severity::kINFO,
        "Stoker has no plugins. Models of standard ONNX operators need none.");
  }
  return true;
}
