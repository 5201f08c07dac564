#pragma once

#include "cpu/evaluator/instructions.h"

namespace stoker::cpu {

/// An epilogue as a constant for each feature, which oneDNN adds at no cost, and what follows.
struct Biased {
  /// Null if the epilogue doesn't begin by adding one.
  const float* bias;
  program::Expression rest;
};

Biased take_bias(const Sized& sized, program::Expression epilogue);

}  // namespace stoker::cpu
