#pragma once

#include "stoker/model.h"

namespace stoker {

/// A Caffe network before a choice of outputs. `Model::read` makes Caffe's own choice.
struct CaffeNetwork {
  /// Every blob that a layer writes is an output; see `Model::with_outputs`.
  Model blobs;
  /// The blobs that no layer reads.
  std::vector<std::string> results;
  /// The inputs' shapes in the prototxt. The batch is open in the model, and so are an image's
  /// height and width unless weights fix them.
  std::vector<Shape> stated_shapes;
};

/// `caffemodel` may be empty if no layer has weights.
STOKER_API CaffeNetwork read_caffe(const std::string& prototxt, const std::string& caffemodel);

}  // namespace stoker
