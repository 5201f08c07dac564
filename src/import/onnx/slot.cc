#include "import/onnx/slot.h"

#include "base/error.h"

namespace stoker::import::onnx {

Slot::Slot(ir::Builder& builder, const Variable& first)
    : builder_(&builder),
      number_(builder.new_slot()),
      type_{first.value().element(), first.tensor.narrow},
      shape_(first.value().shape().begin(), first.value().shape().end()) {}

bool Slot::admit(Value other) {
  if (other.element() != type_.storage) {
    fail("a value is {} one way and {} another", name_of(type_.storage), name_of(other.element()));
  }
  bool fits = true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (!shape_[axis] || shape_[axis] == other.dim(axis)) continue;
    shape_[axis].reset();
    fits = false;
  }
  return fits;
}

void Slot::assign(Value value, bool appends) const {
  builder_->add(ir::Assign{number_, appends}, {value});
}

Variable Slot::recall() const {
  ir::Recall op{number_, type_.storage};
  for (int axis = 0; axis < rank(); ++axis) {
    if (!shape_[axis]) op.open.push_back(axis);
    op.shape.push_back(shape_[axis] ? *shape_[axis]
                                    : builder_->symbol(fmt::format("slot{}[{}]", number_, axis)));
  }
  return Typed{builder_->add(std::move(op)), type_.narrow};
}

Variables recall_all(const std::vector<Slot>& slots) {
  Variables values;
  for (const Slot& slot : slots) values.push_back(slot.recall());
  return values;
}

std::vector<Slot> assign_all(ir::Builder& builder, const Variables& values) {
  std::vector<Slot> slots;
  for (const Variable& value : values) slots.emplace_back(builder, value).assign(value.value());
  return slots;
}

}  // namespace stoker::import::onnx
