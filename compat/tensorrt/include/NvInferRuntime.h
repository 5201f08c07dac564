#pragma once

// Stoker's TensorRT interface: loading and running engines, by binding index or by tensor name. A
// call that fails logs why and returns false, null or -1. None throws.

#include "NvInferRuntimeCommon.h"

namespace nvinfer1 {

class ICudaEngine;

enum class OptProfileSelector : int32_t { kMIN, kOPT, kMAX };
enum class LayerInformationFormat : int32_t { kONELINE, kJSON };
enum class ExecutionContextAllocationStrategy : int32_t {
  kSTATIC,
  kON_PROFILE_CHANGE,
  kUSER_MANAGED
};

/// While a context has one, its runs wait and report each step.
class IProfiler {
 public:
  virtual void reportLayerTime(char const* layerName, float milliseconds) = 0;
  virtual ~IProfiler() = default;
};

/// Supplies an output's memory once its size is known. Override either way of reallocating.
class IOutputAllocator {
 public:
  virtual void* reallocateOutput(char const* /*name*/, void* /*current*/, uint64_t /*size*/,
                                 uint64_t /*alignment*/) {
    return nullptr;
  }
  virtual void* reallocateOutputAsync(char const* name, void* current, uint64_t size,
                                      uint64_t alignment, cudaStream_t /*stream*/) {
    return reallocateOutput(name, current, size, alignment);
  }
  virtual void notifyShape(char const* name, Dims const& dims) = 0;
  /// What the library calls.
  virtual void notifyShape64(char const* name, Dims64 const& dims) {
    notifyShape(name, detail::narrow(dims));
  }
  virtual ~IOutputAllocator() = default;
};

/// Threads that share a context take turns. It keeps its engine alive, and never uses a stream
/// after the call that was given it.
class IExecutionContext : public detail::Object {
 public:
  virtual ICudaEngine const& getEngine() const noexcept = 0;

  /// Any number of contexts may use one profile. Each remembers the shapes that were set for each.
  virtual bool setOptimizationProfile(int32_t profile) noexcept = 0;
  virtual bool setOptimizationProfileAsync(int32_t profile, cudaStream_t stream) noexcept = 0;
  virtual int32_t getOptimizationProfile() const noexcept = 0;
  virtual bool allInputDimensionsSpecified() const noexcept = 0;
  bool allInputShapesSpecified() const noexcept { return true; }

  // By binding index. A profile's entries in `bindings` follow those of the profiles before it, and
  // a model's int64 tensors are int32.

  bool setBindingDimensions(int32_t binding, Dims const& dims) noexcept {
    return setBindingDimensions64(binding, detail::widen(dims));
  }
  Dims getBindingDimensions(int32_t binding) const noexcept {
    return detail::narrow(getBindingDimensions64(binding));
  }
  virtual bool execute(int32_t batchSize, void* const* bindings) noexcept = 0;
  virtual bool enqueue(int32_t batchSize, void* const* bindings, cudaStream_t stream,
                       cudaEvent_t* inputConsumed) noexcept = 0;
  virtual bool enqueueV2(void* const* bindings, cudaStream_t stream,
                         cudaEvent_t* inputConsumed) noexcept = 0;
  /// Both generations have it. It follows the one in which the program sets and asks for shapes.
  virtual bool executeV2(void* const* bindings) noexcept = 0;

  // By tensor name.

  bool setInputShape(char const* name, Dims const& dims) noexcept {
    return setInputShape64(name, detail::widen(dims));
  }
  Dims getTensorShape(char const* name) const noexcept {
    return detail::narrow(getTensorShape64(name));
  }
  Dims getTensorStrides(char const* name) const noexcept {
    return detail::narrow(getTensorStrides64(name));
  }
  virtual bool setTensorAddress(char const* name, void* address) noexcept = 0;
  virtual void const* getTensorAddress(char const* name) const noexcept = 0;
  bool setInputTensorAddress(char const* name, void const* address) noexcept {
    return setTensorAddress(name, const_cast<void*>(address));
  }
  bool setOutputTensorAddress(char const* name, void* address) noexcept {
    return setTensorAddress(name, address);
  }
  void* getOutputTensorAddress(char const* name) const noexcept {
    return const_cast<void*>(getTensorAddress(name));
  }
  virtual bool setOutputAllocator(char const* name, IOutputAllocator* allocator) noexcept = 0;
  virtual IOutputAllocator* getOutputAllocator(char const* name) const noexcept = 0;
  /// The output's bytes at the profile's largest shapes.
  virtual int64_t getMaxOutputSize(char const* name) const noexcept = 0;
  /// Counts and names the inputs that still need a shape.
  virtual int32_t inferShapes(int32_t maxNames, char const** names) noexcept = 0;
  virtual bool setInputConsumedEvent(cudaEvent_t event) noexcept = 0;
  virtual cudaEvent_t getInputConsumedEvent() const noexcept = 0;
  virtual bool enqueueV3(cudaStream_t stream) noexcept = 0;

  virtual void setProfiler(IProfiler* profiler) noexcept = 0;
  virtual IProfiler* getProfiler() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;

  // A context has its own memory, and asks for 0 bytes of the caller's.
  void setDeviceMemory(void* /*memory*/) noexcept {}
  void setDeviceMemoryV2(void* /*memory*/, int64_t /*size*/) noexcept {}
  std::size_t updateDeviceMemorySizeForShapes() noexcept { return 0; }

  /// Not in TensorRT; for BufferManager. The bytes of tensor number `index` at the shapes set so
  /// far, or else at the profile's largest: as executeV2 reads it, or with room for either
  /// generation.
  virtual int64_t getBufferSize(int32_t index, int32_t batchSize, bool room) const noexcept = 0;

 protected:
  virtual bool setBindingDimensions64(int32_t binding, Dims64 const& dims) noexcept = 0;
  virtual Dims64 getBindingDimensions64(int32_t binding) const noexcept = 0;
  virtual bool setInputShape64(char const* name, Dims64 const& dims) noexcept = 0;
  virtual Dims64 getTensorShape64(char const* name) const noexcept = 0;
  virtual Dims64 getTensorStrides64(char const* name) const noexcept = 0;
};

/// A layer is one of the engine's steps, at the first profile's optimal shapes. Each text is valid
/// until the next call.
class IEngineInspector : public detail::Object {
 public:
  virtual char const* getLayerInformation(int32_t layer,
                                          LayerInformationFormat format) const noexcept = 0;
  virtual char const* getEngineInformation(LayerInformationFormat format) const noexcept = 0;
  bool setExecutionContext(IExecutionContext const* /*context*/) noexcept { return true; }
};

/// Threads may share it, and may release it before its contexts. Inputs come before outputs.
class ICudaEngine : public detail::Object {
 public:
  virtual IExecutionContext* createExecutionContext(
      ExecutionContextAllocationStrategy strategy = {}) noexcept = 0;
  IExecutionContext* createExecutionContextWithoutDeviceMemory() noexcept {
    return createExecutionContext();
  }
  virtual IHostMemory* serialize() const noexcept = 0;
  virtual IEngineInspector* createEngineInspector() const noexcept = 0;

  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  bool isRefittable() const noexcept { return false; }
  std::size_t getDeviceMemorySize() const noexcept { return 0; }
  int64_t getDeviceMemorySizeV2() const noexcept { return 0; }
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;

  // By binding index. Each tensor has a binding in each profile, named like "x [profile 1]".

  virtual int32_t getNbBindings() const noexcept = 0;
  virtual int32_t getBindingIndex(char const* name) const noexcept = 0;
  virtual char const* getBindingName(int32_t binding) const noexcept = 0;
  virtual bool bindingIsInput(int32_t binding) const noexcept = 0;
  virtual DataType getBindingDataType(int32_t binding) const noexcept = 0;
  virtual int32_t getBindingBytesPerComponent(int32_t binding) const noexcept = 0;
  Dims getBindingDimensions(int32_t binding) const noexcept {
    return detail::narrow(getBindingDimensions64(binding));
  }
  Dims getProfileDimensions(int32_t binding, int32_t profile,
                            OptProfileSelector which) const noexcept {
    return detail::narrow(getProfileDimensions64(binding, profile, which));
  }
  TensorFormat getBindingFormat(int32_t) const noexcept { return TensorFormat::kLINEAR; }
  char const* getBindingFormatDesc(int32_t) const noexcept { return "Row major linear format"; }
  int32_t getBindingVectorizedDim(int32_t) const noexcept { return -1; }
  int32_t getBindingComponentsPerElement(int32_t) const noexcept { return 1; }
  TensorLocation getLocation(int32_t) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeBinding(int32_t) const noexcept { return false; }
  bool isExecutionBinding(int32_t) const noexcept { return true; }

  // By tensor name.

  virtual int32_t getNbIOTensors() const noexcept = 0;
  virtual char const* getIOTensorName(int32_t index) const noexcept = 0;
  virtual TensorIOMode getTensorIOMode(char const* name) const noexcept = 0;
  virtual DataType getTensorDataType(char const* name) const noexcept = 0;
  virtual int32_t getTensorBytesPerComponent(char const* name,
                                             int32_t profile = 0) const noexcept = 0;
  Dims getTensorShape(char const* name) const noexcept {
    return detail::narrow(getTensorShape64(name));
  }
  Dims getProfileShape(char const* name, int32_t profile, OptProfileSelector which) const noexcept {
    return detail::narrow(getProfileShape64(name, profile, which));
  }
  TensorFormat getTensorFormat(char const*, int32_t = 0) const noexcept {
    return TensorFormat::kLINEAR;
  }
  char const* getTensorFormatDesc(char const*, int32_t = 0) const noexcept {
    return getBindingFormatDesc(0);
  }
  int32_t getTensorVectorizedDim(char const*, int32_t = 0) const noexcept { return -1; }
  int32_t getTensorComponentsPerElement(char const*, int32_t = 0) const noexcept { return 1; }
  /// Any tensor may be in host memory too, and is then copied.
  TensorLocation getTensorLocation(char const*) const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeInferenceIO(char const*) const noexcept { return false; }

  /// Not in TensorRT; for BufferManager, whose calls must not count as either generation's.
  struct Buffer {
    char const* name;  ///< Null past the last tensor.
    bool isInput;
  };
  virtual Buffer getBuffer(int32_t index) const noexcept = 0;
  /// As a new context's, but for the largest of all profiles.
  virtual int64_t getBufferSize(int32_t index, int32_t batchSize, bool room) const noexcept = 0;

 protected:
  virtual Dims64 getBindingDimensions64(int32_t binding) const noexcept = 0;
  virtual Dims64 getProfileDimensions64(int32_t binding, int32_t profile,
                                        OptProfileSelector which) const noexcept = 0;
  virtual Dims64 getTensorShape64(char const* name) const noexcept = 0;
  virtual Dims64 getProfileShape64(char const* name, int32_t profile,
                                   OptProfileSelector which) const noexcept = 0;
};

class IRuntime : public detail::Object {
 public:
  /// The engine runs on the CUDA device that is current now, and needs neither the bytes nor the
  /// runtime afterwards.
  virtual ICudaEngine* deserializeCudaEngine(void const* bytes, std::size_t size) noexcept = 0;
  ICudaEngine* deserializeCudaEngine(void const* bytes, std::size_t size,
                                     std::nullptr_t /*pluginFactory*/) noexcept {
    return deserializeCudaEngine(bytes, size);
  }

  virtual ILogger* getLogger() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;
  virtual void setDLACore(int32_t core) noexcept = 0;
  int32_t getNbDLACores() const noexcept { return 0; }
  bool setMaxThreads(int32_t /*hint*/) noexcept { return true; }
};

}  // namespace nvinfer1

extern "C" TENSORRTAPI void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept;

namespace nvinfer1 {

inline IRuntime* createInferRuntime(ILogger& logger) noexcept {
  return static_cast<IRuntime*>(createInferRuntime_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

}  // namespace nvinfer1
