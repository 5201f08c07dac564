#include "compat/tensorrt/src/cuda_engine.h"

#include "compat/tensorrt/src/conventions.h"

namespace stoker::tensorrt {
namespace {

using nvinfer1::OptProfileSelector;
using nvinfer1::TensorIOMode;

class CudaEngine final : public Reporting<nvinfer1::ICudaEngine> {
 public:
  CudaEngine(SharedBindings bindings, const Reporter& reporter)
      : Reporting(reporter), bindings_(std::move(bindings)) {}

  nvinfer1::IExecutionContext* createExecutionContext(
      nvinfer1::ExecutionContextAllocationStrategy /*strategy*/) noexcept override {
    return reporter_.guard<nvinfer1::IExecutionContext*>(
        __func__, nullptr, [&] { return make_context(bindings_, reporter_).release(); });
  }
  nvinfer1::IHostMemory* serialize() const noexcept override {
    return reporter_.guard<nvinfer1::IHostMemory*>(
        __func__, nullptr, [&] { return make_host_memory(engine().serialize()); });
  }
  nvinfer1::IEngineInspector* createEngineInspector() const noexcept override {
    return reporter_.guard<nvinfer1::IEngineInspector*>(
        __func__, nullptr, [&] { return make_inspector(engine(), reporter_).release(); });
  }

  int32_t getNbOptimizationProfiles() const noexcept override { return bindings_->profile_count(); }
  int32_t getNbLayers() const noexcept override {
    return reporter_.guard(__func__, -1,
                           [&] { return engine().steps(engine().typical_shapes()).size(); });
  }
  int32_t getMaxBatchSize() const noexcept override { return engine().max_batch(); }
  bool hasImplicitBatchDimension() const noexcept override {
    return bindings_->has_implicit_batch();
  }
  const char* getName() const noexcept override {
    const auto found = engine().metadata().find(kNetworkName);
    return found == engine().metadata().end() ? "" : found->second.c_str();
  }

  int32_t getNbBindings() const noexcept override { return by_binding().binding_names().size(); }
  int32_t getBindingIndex(const char* name) const noexcept override {
    return reporter_.guard(__func__, -1, [&] {
      const std::vector<std::string>& names = by_binding().binding_names();
      const auto found = std::ranges::find(names, checked(name));
      return found == names.end() ? bindings_->index_of(name) : found - names.begin();
    });
  }
  const char* getBindingName(int32_t binding) const noexcept override {
    return reporter_.guard<const char*>(__func__, nullptr, [&] {
      const std::vector<std::string>& names = by_binding().binding_names();
      return names[checked(binding, names.size(), "binding")].c_str();
    });
  }
  bool bindingIsInput(int32_t binding) const noexcept override {
    return reporter_.guard(
        __func__, false, [&] { return by_binding().index_of(binding) < bindings_->input_count(); });
  }
  nvinfer1::DataType getBindingDataType(int32_t binding) const noexcept override {
    return reporter_.guard(__func__, nvinfer1::DataType::kFLOAT,
                           [&] { return to_tensorrt(type_of(binding), true); });
  }
  int32_t getBindingBytesPerComponent(int32_t binding) const noexcept override {
    return reporter_.guard(__func__, -1, [&] { return size_of(type_of(binding)); });
  }

  int32_t getNbIOTensors() const noexcept override { return by_name().tensor_count(); }
  const char* getIOTensorName(int32_t index) const noexcept override {
    return reporter_.guard<const char*>(__func__, nullptr, [&] {
      return by_name().tensor(checked(index, bindings_->tensor_count(), "tensor")).name.c_str();
    });
  }
  TensorIOMode getTensorIOMode(const char* name) const noexcept override {
    const std::optional<size_t> index = name == nullptr ? std::nullopt : by_name().find(name);
    if (!index) return TensorIOMode::kNONE;
    return *index < bindings_->input_count() ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
  }
  nvinfer1::DataType getTensorDataType(const char* name) const noexcept override {
    return reporter_.guard(__func__, nvinfer1::DataType::kFLOAT,
                           [&] { return to_tensorrt(type_of(name), false); });
  }
  int32_t getTensorBytesPerComponent(const char* name,
                                     int32_t /*profile*/) const noexcept override {
    return reporter_.guard(__func__, -1, [&] { return size_of(type_of(name)); });
  }

  Buffer getBuffer(int32_t index) const noexcept override {
    if (index < 0 || index >= bindings_->tensor_count()) return {nullptr, false};
    return {bindings_->tensor(index).name.c_str(), index < bindings_->input_count()};
  }
  int64_t getBufferSize(int32_t index, int32_t rows, bool room) const noexcept override {
    return reporter_.guard<int64_t>(__func__, -1, [&] {
      const Bindings& b = *bindings_;
      const bool narrow = !room && b.is_narrow(b.generation());
      int64_t bytes = 0;
      for (size_t profile = 0; profile < b.profile_count(); ++profile) {
        bytes = std::max(bytes, b.largest_bytes(checked(index, b.tensor_count(), "tensor"), profile,
                                                b.initial_shapes(profile), rows, narrow));
      }
      return bytes;
    });
  }

 private:
  Dims64 getBindingDimensions64(int32_t binding) const noexcept override {
    return reporter_.guard("getBindingDimensions", kNoDims, [&] {
      const size_t index = by_binding().index_of(binding);
      return declared(binding / bindings_->tensor_count(), index);
    });
  }
  Dims64 getTensorShape64(const char* name) const noexcept override {
    return reporter_.guard("getTensorShape", kNoDims, [&] {
      const size_t index = by_name().index_of(name);
      if (bindings_->profile_count() == 1) return declared(0, index);
      return bindings_->present(bindings_->tensor(index).shape);
    });
  }
  Dims64 getProfileDimensions64(int32_t binding, int32_t profile,
                                OptProfileSelector which) const noexcept override {
    return reporter_.guard("getProfileDimensions", kNoDims,
                           [&] { return bound(by_binding().index_of(binding), profile, which); });
  }
  Dims64 getProfileShape64(const char* name, int32_t profile,
                           OptProfileSelector which) const noexcept override {
    return reporter_.guard("getProfileShape", kNoDims,
                           [&] { return bound(by_name().index_of(name), profile, which); });
  }

  const Engine& engine() const { return bindings_->engine(); }
  const Bindings& by_binding() const {
    bindings_->note(Generation::by_binding);
    return *bindings_;
  }
  const Bindings& by_name() const {
    bindings_->note(Generation::by_name);
    return *bindings_;
  }
  DataType type_of(int32_t binding) const {
    return presented(bindings_->tensor(by_binding().index_of(binding)).type, true);
  }
  DataType type_of(const char* name) const {
    return presented(bindings_->tensor(by_name().index_of(name)).type,
                     bindings_->is_narrow(Generation::by_name));
  }
  Dims64 declared(size_t profile, size_t index) const {
    return bindings_->present(bindings_->all_shapes(bindings_->initial_shapes(profile))[index]);
  }
  Dims64 bound(size_t index, int32_t profile, OptProfileSelector which) const {
    bindings_->require_input(index);
    checked(profile, bindings_->profile_count(), "profile");
    return bindings_->present(bindings_->range(profile, index).*member(which));
  }

  SharedBindings bindings_;
};

}  // namespace

std::unique_ptr<nvinfer1::ICudaEngine> make_engine(SharedBindings bindings,
                                                   const Reporter& reporter) {
  return std::make_unique<CudaEngine>(std::move(bindings), reporter);
}

}  // namespace stoker::tensorrt
