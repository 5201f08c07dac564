#pragma once

#include "import/caffe/weights.h"
#include "ir/graph.h"

namespace stoker::import {

struct CaffeGraph {
  /// Every blob that a layer writes is an output, with the last value that it gets. An input's
  /// batch axis is open, and so are an image's height and width unless a layer fixes them.
  ir::Graph graph;
  /// The blobs that no layer reads, which Caffe takes for the outputs.
  std::vector<std::string> results;
  /// The inputs' shapes as the prototxt states them.
  std::vector<std::vector<int64_t>> stated_shapes;
};

/// Whether a file is a Caffe network in text form.
bool is_prototxt(std::string_view file);

/// Throws, naming the line or the layers at fault. The caller names the file.
CaffeGraph import_caffe(std::string_view prototxt, const caffe::Weights& weights);

}  // namespace stoker::import
