#pragma once

#include "builder/formulas.h"
#include "stoker/image.h"

namespace stoker::engine {

/// Pictures as they lie in memory.
struct Pictures {
  /// uint8 [N, bytes].
  ir::Value bytes;
  ir::Dim height, width, pitch;
  int64_t pixel_bytes;
};

/// Fits and resizes the pictures to float32 [N, height, width, channels], from 0 to 255. Channel i
/// comes from byte `offsets[i]` of each pixel.
ir::Value sample(const Pictures& pictures, std::span<const int64_t> offsets, int64_t height,
                 int64_t width, const ImageInput& image);

}  // namespace stoker::engine
