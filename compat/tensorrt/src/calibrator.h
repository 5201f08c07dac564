#pragma once

#include "NvInfer.h"
#include "compat/tensorrt/src/reporter.h"
#include "stoker/calibration.h"

namespace stoker::tensorrt {

/// What a calibrator's batches hold.
struct Batches {
  /// Its typical shapes count where the model's are open.
  const Profile* profile;
  /// Whether the calibrator says how many rows they have, and whether the profile may.
  bool is_implicit, is_opened;
};

/// The scales in the calibrator's cache, or else those of its batches, which then go to its cache.
Scales run_calibrator(nvinfer1::IInt8Calibrator& calibrator, const Model& model,
                      const Batches& batches, const Reporter& reporter);

}  // namespace stoker::tensorrt
