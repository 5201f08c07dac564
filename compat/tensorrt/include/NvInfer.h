#pragma once

// Stoker's TensorRT interface: building engines from parsed models. A function whose body is here
// and empty takes a hint that Stoker has no use for.

#include "NvInferRuntime.h"

namespace nvinfer1 {

enum class NetworkDefinitionCreationFlag : int32_t { kEXPLICIT_BATCH, kSTRONGLY_TYPED };
using NetworkDefinitionCreationFlags = uint32_t;

/// kINT8, kFP16, kBF16 and kTF32 choose the precision, the first that is set. kREFIT fails the
/// build. The others are hints.
enum class BuilderFlag : int32_t {
  kFP16,
  kINT8,
  kDEBUG,
  kGPU_FALLBACK,
  kREFIT,
  kDISABLE_TIMING_CACHE,
  kTF32,
  kSPARSE_WEIGHTS,
  kSTRICT_TYPES,
  kOBEY_PRECISION_CONSTRAINTS,
  kPREFER_PRECISION_CONSTRAINTS,
  kDIRECT_IO,
  kREJECT_EMPTY_ALGORITHMS,
  kVERSION_COMPATIBLE,
  kEXCLUDE_LEAN_RUNTIME,
  kBF16,
};
using BuilderFlags = uint32_t;

enum class MemoryPoolType : int32_t { kWORKSPACE, kTACTIC_DRAM = 4, kTACTIC_SHARED_MEMORY };
enum class ProfilingVerbosity : int32_t {
  kLAYER_NAMES_ONLY,
  kNONE,
  kDETAILED,
  kDEFAULT = kLAYER_NAMES_ONLY,
  kVERBOSE = kDETAILED,
};
enum class TacticSource : int32_t {
  kCUBLAS,
  kCUBLAS_LT,
  kCUDNN,
  kEDGE_MASK_CONVOLUTIONS,
  kJIT_CONVOLUTIONS
};
using TacticSources = uint32_t;
enum class HardwareCompatibilityLevel : int32_t { kNONE, kAMPERE_PLUS, kSAME_COMPUTE_CAPABILITY };
enum class DeviceType : int32_t { kGPU, kDLA };
enum class CalibrationAlgoType : int32_t {
  kLEGACY_CALIBRATION,
  kENTROPY_CALIBRATION,
  kENTROPY_CALIBRATION_2,
  kMINMAX_CALIBRATION,
};

/// Batches may be in device or host memory. Every algorithm gets Stoker's own calibration, and
/// names only the cache's first line.
class IInt8Calibrator {
 public:
  virtual int32_t getBatchSize() const = 0;
  virtual bool getBatch(void* bindings[], char const* names[], int32_t count) = 0;
  virtual void const* readCalibrationCache(std::size_t& length) = 0;
  virtual void writeCalibrationCache(void const* cache, std::size_t length) = 0;
  virtual CalibrationAlgoType getAlgorithm() = 0;
  virtual ~IInt8Calibrator() = default;
};

namespace detail {

template <CalibrationAlgoType algorithm>
class Calibrator : public IInt8Calibrator {
 public:
  CalibrationAlgoType getAlgorithm() override { return algorithm; }
};

}  // namespace detail

class IInt8EntropyCalibrator
    : public detail::Calibrator<CalibrationAlgoType::kENTROPY_CALIBRATION> {};
class IInt8EntropyCalibrator2
    : public detail::Calibrator<CalibrationAlgoType::kENTROPY_CALIBRATION_2> {};
class IInt8MinMaxCalibrator : public detail::Calibrator<CalibrationAlgoType::kMINMAX_CALIBRATION> {
};
class IInt8LegacyCalibrator : public detail::Calibrator<CalibrationAlgoType::kLEGACY_CALIBRATION> {
 public:
  /// These four are never called.
  virtual double getQuantile() const = 0;
  virtual double getRegressionCutoff() const = 0;
  virtual void const* readHistogramCache(std::size_t& length) = 0;
  virtual void writeHistogramCache(void const* cache, std::size_t length) = 0;
};

/// An input or output of a network, which owns it. Changes take effect, or fail, at the build.
class ITensor {
 public:
  virtual char const* getName() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual void setType(DataType type) noexcept = 0;
  Dims getDimensions() const noexcept { return detail::narrow(getDimensions64()); }
  /// Fixes an input's open axes, or opens with -1 a batch that the model fixes at 1.
  void setDimensions(Dims const& dims) noexcept { setDimensions64(detail::widen(dims)); }
  virtual bool isNetworkInput() const noexcept = 0;
  bool isNetworkOutput() const noexcept { return !isNetworkInput(); }
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }
  void setAllowedFormats(TensorFormats /*linear*/) noexcept {}

 protected:
  ~ITensor() = default;
  virtual Dims64 getDimensions64() const noexcept = 0;
  virtual void setDimensions64(Dims64 const& dims) noexcept = 0;

 public:
  /// With kINT8, this overrides the calibrator. Only the larger magnitude counts.
  virtual bool setDynamicRange(float min, float max) noexcept = 0;
  virtual void resetDynamicRange() noexcept = 0;
  virtual float getDynamicRangeMax() const noexcept = 0;
  float getDynamicRangeMin() const noexcept { return -getDynamicRangeMax(); }
  bool dynamicRangeIsSet() const noexcept { return getDynamicRangeMax() > 0; }
};

/// Filled by a parser. Layers can't be added or changed one by one.
class INetworkDefinition : public detail::Object {
 public:
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
  /// The number of the model's nodes.
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual bool hasImplicitBatchDimension() const noexcept = 0;
};

/// Owned by its builder.
class IOptimizationProfile {
 public:
  bool setDimensions(char const* input, OptProfileSelector which, Dims const& dims) noexcept {
    return setDimensions64(input, which, detail::widen(dims));
  }
  Dims getDimensions(char const* input, OptProfileSelector which) const noexcept {
    return detail::narrow(getDimensions64(input, which));
  }
  /// Whether each input that it mentions has all three shapes.
  virtual bool isValid() const noexcept = 0;
  /// Inputs that decide shapes take any value.
  bool setShapeValues(char const*, OptProfileSelector, int32_t const*, int32_t) noexcept {
    return true;
  }

 protected:
  ~IOptimizationProfile() = default;
  virtual bool setDimensions64(char const* input, OptProfileSelector which,
                               Dims64 const& dims) noexcept = 0;
  virtual Dims64 getDimensions64(char const* input, OptProfileSelector which) const noexcept = 0;
};

/// A placeholder: Stoker keeps kernels and timings in its cache folder by itself.
class ITimingCache : public detail::Object {
 public:
  virtual IHostMemory* serialize() const noexcept = 0;
  bool combine(ITimingCache const& /*other*/, bool /*ignoreMismatch*/) noexcept { return true; }
  bool reset() noexcept { return true; }
};

class IBuilderConfig : public detail::Object {
 public:
  /// Only kTF32 is set at first.
  virtual BuilderFlags getFlags() const noexcept = 0;
  virtual void setFlags(BuilderFlags flags) noexcept = 0;
  bool getFlag(BuilderFlag flag) const noexcept { return (getFlags() & bit(flag)) != 0; }
  void setFlag(BuilderFlag flag) noexcept { setFlags(getFlags() | bit(flag)); }
  void clearFlag(BuilderFlag flag) noexcept { setFlags(getFlags() & ~bit(flag)); }

  /// Copies the profile, and returns its number.
  virtual int32_t addOptimizationProfile(IOptimizationProfile const* profile) noexcept = 0;
  virtual int32_t getNbOptimizationProfiles() const noexcept = 0;

  virtual ITimingCache* createTimingCache(void const* bytes, std::size_t size) const noexcept = 0;
  virtual ITimingCache const* getTimingCache() const noexcept = 0;
  bool setTimingCache(ITimingCache const& /*cache*/, bool /*ignoreMismatch*/) noexcept {
    return true;
  }

  /// Asking for a DLA fails the build, unless kGPU_FALLBACK is set.
  virtual void setDLACore(int32_t core) noexcept = 0;
  void setDefaultDeviceType(DeviceType type) noexcept {
    setDLACore(type == DeviceType::kDLA ? 0 : -1);
  }

  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;
  virtual IInt8Calibrator* getInt8Calibrator() const noexcept = 0;
  /// Its kOPT shapes are the batches'. The default is the first optimization profile.
  virtual bool setCalibrationProfile(IOptimizationProfile const* profile) noexcept = 0;

  void setMaxWorkspaceSize(std::size_t /*bytes*/) noexcept {}
  void setMemoryPoolLimit(MemoryPoolType /*pool*/, std::size_t /*bytes*/) noexcept {}
  void setProfileStream(cudaStream_t /*stream*/) noexcept {}
  void setBuilderOptimizationLevel(int32_t /*level*/) noexcept {}
  void setMinTimingIterations(int32_t /*count*/) noexcept {}
  void setAvgTimingIterations(int32_t /*count*/) noexcept {}
  void setMaxAuxStreams(int32_t /*count*/) noexcept {}
  void setProfilingVerbosity(ProfilingVerbosity /*verbosity*/) noexcept {}
  void setHardwareCompatibilityLevel(HardwareCompatibilityLevel /*level*/) noexcept {}
  bool setTacticSources(TacticSources /*sources*/) noexcept { return true; }
  TacticSources getTacticSources() const noexcept { return 0; }

 private:
  static BuilderFlags bit(BuilderFlag flag) noexcept { return 1U << static_cast<uint32_t>(flag); }
};

/// Engines run on the CUDA device that is current when they are built, or on the CPU if there is
/// none, and need nothing else of this header afterwards.
class IBuilder : public detail::Object {
 public:
  virtual INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept = 0;
  /// A network whose dimensions, and whose engine's, leave out the batch axis.
  virtual INetworkDefinition* createNetwork() noexcept = 0;
  virtual IBuilderConfig* createBuilderConfig() noexcept = 0;
  virtual IOptimizationProfile* createOptimizationProfile() noexcept = 0;

  virtual ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                             IBuilderConfig& config) noexcept = 0;
  virtual IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                              IBuilderConfig& config) noexcept = 0;
  /// Builds with the two modes below.
  virtual ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept = 0;
  virtual void setFp16Mode(bool on) noexcept = 0;
  virtual void setInt8Mode(bool on) noexcept = 0;

  /// The rows of an engine that has no profile, even if its model fixes the batch at 1.
  virtual void setMaxBatchSize(int32_t rows) noexcept = 0;
  virtual int32_t getMaxBatchSize() const noexcept = 0;

  virtual bool platformHasFastFp16() const noexcept = 0;
  bool platformHasTf32() const noexcept { return platformHasFastFp16(); }
  bool platformHasFastInt8() const noexcept { return true; }
  int32_t getNbDLACores() const noexcept { return 0; }

  virtual ILogger* getLogger() const noexcept = 0;
  virtual void setErrorRecorder(IErrorRecorder* recorder) noexcept = 0;
  virtual IErrorRecorder* getErrorRecorder() const noexcept = 0;
  virtual void setGpuAllocator(IGpuAllocator* allocator) noexcept = 0;

  /// For buildCudaEngine.
  virtual void setInt8Calibrator(IInt8Calibrator* calibrator) noexcept = 0;

  void setMaxWorkspaceSize(std::size_t /*bytes*/) noexcept {}
  bool setMaxThreads(int32_t /*count*/) noexcept { return true; }
};

}  // namespace nvinfer1

extern "C" TENSORRTAPI void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept;

namespace nvinfer1 {

inline IBuilder* createInferBuilder(ILogger& logger) noexcept {
  return static_cast<IBuilder*>(createInferBuilder_INTERNAL(&logger, NV_TENSORRT_VERSION));
}

}  // namespace nvinfer1
