#include "compat/tensorrt/src/calibrator.h"

#include "compat/tensorrt/src/types.h"

namespace stoker::tensorrt {
namespace {

using nvinfer1::IInt8Calibrator;

std::string_view algorithm_of(IInt8Calibrator& calibrator) {
  using enum nvinfer1::CalibrationAlgoType;
  switch (calibrator.getAlgorithm()) {
    case kLEGACY_CALIBRATION: return "LegacyCalibration";
    case kENTROPY_CALIBRATION: return "EntropyCalibration";
    case kMINMAX_CALIBRATION: return "MinMaxCalibration";
    default: return "EntropyCalibration2";
  }
}

Shape shape_of(const TensorInfo& input, const Batches& batches, int32_t rows) {
  Shape shape = input.shape;
  const bool is_open = std::ranges::count(shape, kOpen) > 0 || batches.is_opened;
  if (is_open && batches.profile != nullptr && batches.profile->contains(input.name)) {
    shape = batches.profile->at(input.name).opt;
  }
  if (!shape.empty() && (shape[0] == kOpen || batches.is_implicit)) {
    if (rows < 1) fail("The calibrator's batch size is {}.", rows);
    shape[0] = rows;
  }
  if (std::ranges::count(shape, kOpen) > 0) {
    fail("'{}' is {}, so calibrating needs a profile.", input.name, to_string(shape));
  }
  return shape;
}

/// Calibrators write each batch over the one before, so each is copied.
std::vector<NamedTensors> read_batches(IInt8Calibrator& calibrator, const Model& model,
                                       const Batches& batches, bool narrow) {
  std::vector<const char*> names;
  std::vector<Tensor> patterns;
  for (const TensorInfo& input : model.inputs()) {
    names.push_back(input.name.c_str());
    patterns.emplace_back(presented(input.type, narrow),
                          shape_of(input, batches, calibrator.getBatchSize()));
  }
  std::vector<NamedTensors> samples;
  std::vector<void*> addresses(names.size());
  while (calibrator.getBatch(addresses.data(), names.data(), static_cast<int32_t>(names.size()))) {
    NamedTensors& sample = samples.emplace_back();
    for (size_t i = 0; i < names.size(); ++i) {
      const Tensor& like = patterns[i];
      if (addresses[i] == nullptr) fail("The calibrator gave no address for '{}'.", names[i]);
      if (const size_t size = gpu_bytes_at(addresses[i]).value_or(SIZE_MAX); size < like.bytes()) {
        fail("The calibrator gave {} bytes for '{}', which is {} and needs {}.", size, names[i],
             to_string(like.shape()), like.bytes());
      }
      const Tensor given(like.type(), like.shape(), addresses[i], like.bytes());
      sample.add(names[i], copy_to_host(given).cast(model.inputs()[i].type));
    }
  }
  if (samples.empty()) fail("The calibrator has no cache, and gave no batch.");
  return samples;
}

}  // namespace

Scales run_calibrator(IInt8Calibrator& calibrator, const Model& model, const Batches& batches,
                      const Reporter& reporter) {
  size_t length = 0;
  if (const void* const cache = calibrator.readCalibrationCache(length); cache && length > 0) {
    return parse_scales({static_cast<const char*>(cache), length});
  }
  const Calibration calibration =
      calibrate(model, read_batches(calibrator, model, batches, reporter.predates_version_10()));
  reporter.log(Severity::kINFO, to_string(calibration));
  const std::string cache = format_scales(calibration.scales(), algorithm_of(calibrator));
  calibrator.writeCalibrationCache(cache.data(), cache.size());
  return calibration.scales();
}

}  // namespace stoker::tensorrt
