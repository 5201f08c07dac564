#pragma once

#include "import/formulas.h"

namespace stoker::import::onnx {

/// A sequence whose length only a run can tell, as two tensors. Its items have one rank.
struct OpenSequence {
  using Extents = std::vector<std::optional<int64_t>>;

  /// All items' elements in a vector, and their shapes as the rows of an int64 matrix.
  Value elements, shapes;
  /// By axis, the extent that every item is known to have.
  Extents extents;

  static OpenSequence empty(ir::Builder& builder, DataType type, Extents extents);
  static OpenSequence of(Value item);
  /// The parts of `x` along `axis` that have these `lengths`.
  static OpenSequence split(Value x, int axis, Value lengths);

  int rank() const { return static_cast<int>(extents.size()); }
  const Dim& length() const { return shapes.dim(0); }

  OpenSequence followed_by(const OpenSequence& other) const;
  /// Adds or drops an axis of extent 1 in each item.
  OpenSequence unsqueezed(int axis) const;
  OpenSequence squeezed(int axis) const;

  Value at(Value index) const;
  Value concatenated(int axis) const;
};

}  // namespace stoker::import::onnx
