#pragma once

#include "cpu/matrix.h"

namespace stoker::cpu::simd {

/// One line of a depthwise convolution's result. Matrices have a row for each pixel.
struct DepthwiseLine {
  /// The first input line under the window, and how many there are, `pitch` elements apart.
  Matrix in;
  int64_t lines, pitch;
  /// [lines, size, channels]
  const float* weights;
  /// Along the line.
  int64_t size, stride, before;
  /// Null, or one for each channel.
  const float* bias;
  /// Smaller results are raised to this.
  float floor;
  Matrix out;
};

constexpr bool has_depthwise(int64_t size, int64_t stride) {
  return (size == 3 || size == 5 || size == 7) && stride <= 2;
}

void convolve(const DepthwiseLine& line);

}  // namespace stoker::cpu::simd
