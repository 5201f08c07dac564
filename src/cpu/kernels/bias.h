#pragma once

#include <limits>

#include "cpu/evaluator/instructions.h"

namespace stoker::cpu {

/// An epilogue as a constant for each feature, which a kernel adds at no cost, and what follows.
struct Biased {
  /// Null if the epilogue doesn't begin by adding one.
  const float* bias;
  program::Expression rest;
  /// The least result, which is 0 if a ReLU was taken too.
  float floor = -std::numeric_limits<float>::infinity();
};

Biased take_bias(const Sized& sized, program::Expression epilogue);
Biased take_bias_and_relu(const Sized& sized, program::Expression epilogue);

}  // namespace stoker::cpu
