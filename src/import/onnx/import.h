#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "ir/graph.h"

namespace stoker::import {

/// An ONNX model as primitives. Weights share the ownership of `model`. External data is read from
/// `folder`, which is "" for the working directory and absent for a model that came from memory.
/// Throws, saying what the bytes are instead or naming the nodes at fault. The caller names the
/// file.
ir::Graph import_onnx(const Bytes& model, const std::optional<std::string>& folder);

struct NamedTensor {
  std::string name;
  ir::Literal value;
};

/// A serialised ONNX TensorProto, as in a `.pb` file of test data.
NamedTensor read_onnx_tensor(const Bytes& tensor);

}  // namespace stoker::import
