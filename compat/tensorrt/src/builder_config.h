#pragma once

#include "NvInfer.h"
#include "compat/tensorrt/src/reporter.h"
#include "compat/tensorrt/src/types.h"

namespace stoker::tensorrt {

class OptimizationProfile final : public nvinfer1::IOptimizationProfile {
 public:
  explicit OptimizationProfile(const Reporter& reporter) : reporter_(reporter) {}

  /// Throws if an input lacks one of its three shapes.
  Profile profile() const;
  bool isValid() const noexcept override { return incomplete_input() == nullptr; }

 private:
  using Selector = nvinfer1::OptProfileSelector;
  bool setDimensions64(const char* input, Selector which, const Dims64& dims) noexcept override;
  Dims64 getDimensions64(const char* input, Selector which) const noexcept override;
  const std::string* incomplete_input() const;

  Reporter reporter_;
  std::map<std::string, std::map<Selector, Shape>> shapes_;
};

class BuilderConfig final : public nvinfer1::IBuilderConfig {
 public:
  explicit BuilderConfig(const Reporter& reporter);

  /// Throws if the configuration asks for what Stoker can't do.
  BuildOptions options() const;
  /// Null if there is no profile at all.
  const Profile* calibration_profile() const;

  nvinfer1::BuilderFlags getFlags() const noexcept override { return flags_; }
  void setFlags(nvinfer1::BuilderFlags flags) noexcept override { flags_ = flags; }
  int32_t addOptimizationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept override;
  int32_t getNbOptimizationProfiles() const noexcept override { return profiles_.size(); }
  nvinfer1::ITimingCache* createTimingCache(const void* bytes, size_t size) const noexcept override;
  const nvinfer1::ITimingCache* getTimingCache() const noexcept override;
  void setDLACore(int32_t core) noexcept override { wants_dla_ = core >= 0; }
  void setInt8Calibrator(nvinfer1::IInt8Calibrator* given) noexcept override {
    calibrator_ = given;
  }
  nvinfer1::IInt8Calibrator* getInt8Calibrator() const noexcept override { return calibrator_; }
  bool setCalibrationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept override;

 private:
  Reporter reporter_;
  nvinfer1::BuilderFlags flags_ = 0;
  std::vector<Profile> profiles_;
  std::optional<Profile> calibration_profile_;
  nvinfer1::IInt8Calibrator* calibrator_ = nullptr;
  bool lost_a_profile_ = false, wants_dla_ = false;
};

}  // namespace stoker::tensorrt
