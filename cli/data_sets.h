#pragma once

#include "cli/inputs.h"

namespace stoker::cli {

struct DataSet {
  std::string name;
  Inputs inputs;
  /// In the model's order, or empty if there are none.
  std::vector<Tensor> expected;
};

/// The ONNX model zoo's layout: `folder`, or else each test_data_set_* in it, holds input_N and
/// output_N as .pb or .npy files.
std::vector<DataSet> read_data_sets(const Model& model, const std::string& folder);

}  // namespace stoker::cli
