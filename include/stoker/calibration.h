#pragma once

#include "stoker/engine.h"

// INT8 for a float model:
//
//   auto scales = stoker::calibrate(model, samples).scales();
//   auto engine = stoker::build(model, {.precision = stoker::Precision::int8, .scales = scales});

namespace stoker {

struct CalibrationOptions {
  /// The error that INT8 may cause in each output, as |int8 - fp32| / |fp32|. For scores, which lie
  /// between 0 and 1, it also bounds 25 times the root mean square of the differences.
  double tolerance = 0.1;
  /// Calibration runs on the CPU. 0 is every core.
  int threads = 0;
  Progress progress;
};

/// A tensor that products or convolutions read, and whether they read it in 8 bits.
struct CalibratedTensor {
  std::string name;
  /// Why it stays in floats, or empty if it doesn't.
  std::string reason;
  /// As in Scales, or 0 if it was never considered.
  float scale = 0;
  /// |rounded - exact| / |exact| for its own values.
  double error = 0;
  /// Its readers' part of the model's multiply-adds.
  double share = 0;
};

struct STOKER_API Calibration {
  /// In the model's order.
  std::vector<CalibratedTensor> tensors;
  /// The largest error of an output, measured as the tolerance is.
  double error = 0;

  /// Of the tensors that have 8 bits.
  Scales scales() const;
  /// The part of the model's multiply-adds that is done in INT8.
  double share() const;
};

/// Finds each tensor's range over `samples`, which are sets of inputs in host memory. Then it
/// leaves in floats, most harmful first, as many tensors as the tolerance requires. The order of
/// the samples doesn't matter, and neither does how an open batch axis groups them.
STOKER_API Calibration calibrate(const Model& model, std::span<const NamedTensors> samples,
                                 const CalibrationOptions& options = {});

/// A line of totals, and one for each tensor that stays in floats.
STOKER_API std::string to_string(const Calibration& calibration);

/// For samples that are on a GPU, or in a buffer that will be reused. It comes after the work on
/// CUDA's default stream.
STOKER_API Tensor copy_to_host(const Tensor& tensor);

/// The tensors that a build stores in 8 bits if it has their scales.
STOKER_API std::vector<std::string> int8_tensors(const Model& model);

/// Whether the model's own nodes quantise a product's input, so that `int8` needs no scales.
STOKER_API bool is_quantized(const Model& model);

/// TensorRT's calibration cache, as text and as a file.
STOKER_API Scales parse_scales(std::string_view cache);
STOKER_API Scales read_scales(const std::string& path);
/// TensorRT takes only a cache that names its calibrator's `algorithm`.
STOKER_API std::string format_scales(const Scales& scales,
                                     std::string_view algorithm = "EntropyCalibration2");
STOKER_API void write_scales(const std::string& path, const Scales& scales);

}  // namespace stoker
