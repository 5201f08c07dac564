#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/src/cuda_engine.h"

namespace stoker::tensorrt {
namespace {

using Format = nvinfer1::LayerInformationFormat;

class Inspector final : public nvinfer1::IEngineInspector {
 public:
  Inspector(Engine engine, const Reporter& reporter)
      : engine_(std::move(engine)),
        steps_(engine_.steps(engine_.typical_shapes())),
        reporter_(reporter) {}

  const char* getLayerInformation(int32_t layer, Format format) const noexcept override {
    return reporter_.guard<const char*>(__func__, nullptr, [&] {
      const StepInfo& step = steps_[checked(layer, steps_.size(), "layer")];
      text_ = format == Format::kJSON ? layer_json(step) : layer_name(step);
      return text_.c_str();
    });
  }

  const char* getEngineInformation(Format format) const noexcept override {
    return reporter_.guard<const char*>(__func__, nullptr, [&] {
      text_ = "Layers:\n";
      for (const StepInfo& step : steps_) text_ += layer_name(step) + '\n';
      if (format == Format::kJSON) text_ = engine_json(engine_, steps_);
      return text_.c_str();
    });
  }

 private:
  Engine engine_;
  std::vector<StepInfo> steps_;
  Reporter reporter_;
  mutable std::string text_;
};

}  // namespace

std::unique_ptr<nvinfer1::IEngineInspector> make_inspector(Engine engine,
                                                           const Reporter& reporter) {
  return std::make_unique<Inspector>(std::move(engine), reporter);
}

}  // namespace stoker::tensorrt
