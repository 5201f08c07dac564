#include "compat/tensorrt/src/builder_config.h"

#include "compat/tensorrt/src/conventions.h"

namespace stoker::tensorrt {
namespace {

using enum nvinfer1::BuilderFlag;

class TimingCache final : public nvinfer1::ITimingCache {
 public:
  nvinfer1::IHostMemory* serialize() const noexcept override {
    return make_host_memory(std::string(kTimingCacheText));
  }
};

}  // namespace

Profile OptimizationProfile::profile() const {
  if (const std::string* const input = incomplete_input()) {
    fail("The profile needs kMIN, kOPT and kMAX for '{}'.", *input);
  }
  Profile profile;
  for (const auto& [input, shapes] : shapes_) {
    for (const auto& [which, shape] : shapes) profile[input].*member(which) = shape;
  }
  return profile;
}

bool OptimizationProfile::setDimensions64(const char* input, Selector which,
                                          const Dims64& dims) noexcept {
  return reporter_.guard("setDimensions", [&] {
    Shape shape = to_shape(dims);
    if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
      fail("'{}' can't be {} in a profile: give every axis an extent.", checked(input),
           to_string(shape));
    }
    shapes_[std::string(checked(input))][which] = std::move(shape);
  });
}

Dims64 OptimizationProfile::getDimensions64(const char* input, Selector which) const noexcept {
  return reporter_.guard("getDimensions", kNoDims, [&] {
    const auto found = shapes_.find(std::string(checked(input)));
    const bool is_set = found != shapes_.end() && found->second.contains(which);
    return is_set ? to_dims(found->second.at(which)) : kNoDims;
  });
}

const std::string* OptimizationProfile::incomplete_input() const {
  for (const auto& [input, shapes] : shapes_) {
    if (shapes.size() != 3) return &input;
  }
  return nullptr;
}

BuilderConfig::BuilderConfig(const Reporter& reporter) : reporter_(reporter) { setFlag(kTF32); }

BuildOptions BuilderConfig::options() const {
  if (lost_a_profile_) fail("An earlier call of addOptimizationProfile failed.");
  if (getFlag(kREFIT)) fail("Stoker's engines can't be refitted. Clear kREFIT.");
  if (wants_dla_ && !getFlag(kGPU_FALLBACK)) fail("Stoker can't use a DLA. Set kGPU_FALLBACK.");
  if (wants_dla_) reporter_.log(Severity::kWARNING, "Stoker can't use a DLA, so all falls back.");
  return {.precision = choose_precision(getFlag(kFP16), getFlag(kBF16), getFlag(kTF32)),
          .profiles = profiles_};
}

int32_t BuilderConfig::addOptimizationProfile(
    const nvinfer1::IOptimizationProfile* profile) noexcept {
  const bool added = reporter_.guard(__func__, [&] {
    if (profile == nullptr) fail("The profile is a null pointer.");
    profiles_.push_back(static_cast<const OptimizationProfile*>(profile)->profile());
  });
  lost_a_profile_ |= !added;
  return added ? getNbOptimizationProfiles() - 1 : -1;
}

const Profile* BuilderConfig::calibration_profile() const {
  if (calibration_profile_) return &*calibration_profile_;
  return profiles_.empty() ? nullptr : &profiles_.front();
}

bool BuilderConfig::setCalibrationProfile(const nvinfer1::IOptimizationProfile* profile) noexcept {
  return reporter_.guard(__func__, [&] {
    calibration_profile_.reset();
    if (profile) calibration_profile_ = static_cast<const OptimizationProfile*>(profile)->profile();
  });
}

nvinfer1::ITimingCache* BuilderConfig::createTimingCache(const void* /*bytes*/,
                                                         size_t /*size*/) const noexcept {
  return new (std::nothrow) TimingCache;
}

const nvinfer1::ITimingCache* BuilderConfig::getTimingCache() const noexcept {
  static const TimingCache cache;
  return &cache;
}

}  // namespace stoker::tensorrt
