#pragma once

#include "import/onnx/scope.h"

namespace stoker::import::onnx {

/// A tensor on its way into or out of a block.
class Slot {
 public:
  /// For tensors like `first`, which it doesn't assign.
  Slot(ir::Builder& builder, const Variable& first);

  int rank() const { return static_cast<int>(shape_.size()); }
  /// With no extent, the axis is as long as the tensor turns out to be.
  void set_extent(int axis, std::optional<Dim> extent) { shape_[axis] = std::move(extent); }
  /// Opens the axes on which `other`, of the same rank, may differ. True if none had to be.
  bool admit(Value other);

  void assign(Value value, bool appends = false) const;
  Variable recall() const;

 private:
  ir::Builder* builder_;
  int number_;
  ElementType type_;
  std::vector<std::optional<Dim>> shape_;
};

/// A new slot for each, which is assigned.
std::vector<Slot> assign_all(ir::Builder& builder, const Variables& values);
Variables recall_all(const std::vector<Slot>& slots);

}  // namespace stoker::import::onnx
