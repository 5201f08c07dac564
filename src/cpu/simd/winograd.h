#pragma once

#include <array>

#include "cpu/matrix.h"

// The transforms of Winograd's F(4x4, 3x3), which gets a 4x4 tile of a 3x3 convolution from 36
// products where the definition takes 144. `points` has a row for each product, and a column for
// each channel.

namespace stoker::cpu::simd::winograd {

inline constexpr int kTile = 4;
inline constexpr int kPatch = 6;
inline constexpr int kPoints = kPatch * kPatch;

/// Where each pixel's channels are, row by row.
using Patch = std::array<const float*, kPoints>;
using Outputs = std::array<float*, size_t{kTile} * kTile>;

void transform_weights(const Matrix& taps, const Matrix& points);
void transform_input(const Patch& pixels, const Matrix& points);
void transform_output(const Matrix& points, const Outputs& pixels);

}  // namespace stoker::cpu::simd::winograd
