#pragma once

#include <map>

#include "ir/literal.h"

namespace stoker::import::caffe {

/// Each layer's blobs as flat float32 vectors, by the layer's name. The prototxt gives their
/// shapes.
using Weights = std::map<std::string, std::vector<ir::Literal>, std::less<>>;

/// Reads a caffemodel. Throws, saying what the bytes are instead.
Weights read_weights(std::string_view file);

}  // namespace stoker::import::caffe
