#pragma once

#include "stoker/engine.h"

// How far INT8 moves a model's results.

namespace stoker::engine {

/// A set of inputs, in the model's order.
using Sample = std::vector<Tensor>;

/// The samples cut into single rows if the batch is open, in an order that only their contents
/// decide. Throws if one doesn't suit the model.
std::vector<Sample> canonical_samples(const Model& model, std::span<const NamedTensors> samples);

/// A model compiled for the CPU.
class Runner {
 public:
  /// It is tuned for the first sample.
  Runner(const Model& model, std::span<const Sample> samples, int threads);
  NamedTensors run(const Sample& sample);

 private:
  Engine engine_;
  Context context_;
};

/// The part of a model that calibration can see, with each value by which INT8 is judged as an
/// output. Those are the parts of a final Concat, since their sizes may differ widely, and what
/// goes into a choice such as TopK, since a near tie would hide all else.
Model judged_part(const Model& model);

/// The FP32 outputs of such a part for some samples.
class Trial {
 public:
  Trial(Model part, std::span<const Sample> samples, int threads);

  /// The largest error of an output with these scales, as CalibrationOptions::tolerance has it.
  double error(const Scales& scales) const;

 private:
  Model part_;
  std::span<const Sample> samples_;
  int threads_;
  std::vector<NamedTensors> expected_;
};

}  // namespace stoker::engine
