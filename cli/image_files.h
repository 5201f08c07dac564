#pragma once

#include "stoker/tensor.h"

namespace stoker::cli {

/// Decodes a PNG or JPEG file to uint8 RGB, 1 x height x width x 3. Alpha is dropped, 16 bits
/// become 8, and a photograph is turned as its Exif data says.
Tensor read_picture(const std::string& path);

}  // namespace stoker::cli
