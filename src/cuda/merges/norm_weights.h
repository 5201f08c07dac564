#pragma once

#include "cuda/codegen/weights.h"

namespace stoker::cuda {

/// A product's weights with the scale and the shift of the norm before it.
struct NormWeights {
  /// Dense float32, with a row for each of the product's columns.
  Bytes values;
  /// What the shift adds to each column.
  std::vector<float> bias;

  /// With `center`, each row sums to zero, and so ignores the mean of what it multiplies. The
  /// programs for each size of one engine share the result.
  static NormWeights of(const Weights& weights, std::span<const float> scale,
                        std::span<const float> shift, bool center);
};

}  // namespace stoker::cuda
