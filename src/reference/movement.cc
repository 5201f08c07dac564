// The primitives that move elements without looking at them.

#include <algorithm>

#include "base/error.h"
#include "reference/primitives.h"

namespace stoker::reference {
namespace {

using ir::Literal;

Literal strided(const Call& call, int64_t offset, const Extents& strides) {
  const size_t size = size_of(call.type);
  const std::byte* first = call.operands[0].bytes.data.get() + offset * size;
  return call.result([&](void* out) { copy_strided(first, call.shape, strides, size, out); });
}

}  // namespace

Literal compute(const ir::Reshape& /*op*/, const Call& call) {
  return {call.type, call.shape, call.operands[0].bytes};
}

Literal compute(const ir::Transpose& op, const Call& call) {
  const Extents dense = dense_strides(call.operands[0].shape);
  Extents strides;
  for (const int axis : op.order) strides.push_back(dense[axis]);
  return strided(call, 0, strides);
}

Literal compute(const ir::Broadcast& /*op*/, const Call& call) {
  const Extents& shape = call.operands[0].shape;
  Extents strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strided(call, 0, strides);
}

Literal compute(const ir::Slice& op, const Call& call) {
  Extents strides = dense_strides(call.operands[0].shape);
  int64_t offset = 0;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    offset += op.starts[axis].evaluate(call.sizes) * strides[axis];
    if (call.shape[axis] > 1) strides[axis] *= op.steps[axis];
  }
  return strided(call, offset, strides);
}

Literal compute(const ir::Concat& op, const Call& call) {
  const int64_t rows = count_of(call.shape, 0, op.axis);
  return call.result([&](std::byte* out) {
    for (int64_t row = 0; row < rows; ++row) {
      for (const Literal& part : call.operands) {
        const size_t size = part.bytes.size / rows;
        out = std::copy_n(part.bytes.data.get() + row * size, size, out);
      }
    }
  });
}

Literal compute(const ir::Pad& op, const Call& call) {
  const Literal& data = call.operands[0];
  const Extents before = ir::evaluate(op.before, call.sizes);
  const size_t size = size_of(call.type);
  return call.result([&](std::byte* out) {
    const std::byte* next = data.bytes.data.get();
    Extents index(call.shape.size());
    do {
      bool inside = true;
      for (size_t axis = 0; axis < index.size(); ++axis) {
        inside &= index[axis] >= before[axis] && index[axis] < before[axis] + data.shape[axis];
      }
      out = std::copy_n(inside ? next : call.operands[1].bytes.data.get(), size, out);
      if (inside) next += size;
    } while (advance(index, call.shape));
  });
}

Literal compute(const ir::Gather& op, const Call& call) {
  const Literal& data = call.operands[0];
  const int64_t extent = data.shape[op.axis];
  Extents indices = call.operands[1].integers();
  for (int64_t& index : indices) {
    if (index < -extent || index >= extent) {
      fail("the index {} is out of range for an axis of {} elements", index, extent);
    }
    if (index < 0) index += extent;
  }
  const int64_t rows = count_of(data.shape, 0, op.axis);
  const size_t size = count_of(data.shape, op.axis + 1, data.shape.size()) * size_of(call.type);
  return call.result([&](std::byte* out) {
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t index : indices) {
        out = std::copy_n(data.bytes.data.get() + (row * extent + index) * size, size, out);
      }
    }
  });
}

}  // namespace stoker::reference
