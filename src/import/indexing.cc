#include "import/indexing.h"

#include "base/error.h"
#include "import/sizes.h"

namespace stoker::import {

Value wrap_index(Value index, const Dim& extent) {
  const Value wide = as_index(index);
  return select(wide < 0.0, wide + extent, wide);
}

namespace {

/// `position` where `index` is within `extent`, and otherwise `outside`.
Value if_within(Value index, const Dim& extent, Value position, const Dim& outside) {
  return where((index >= 0.0) & (index < extent), position, outside);
}

}  // namespace

Value flat_index(const Values& coordinates, const Shape& shape) {
  Value position = wrap_index(coordinates[0], shape[0]);
  position = if_within(position, shape[0], position, shape[0]);
  Dim size = shape[0];
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    const Value index = wrap_index(coordinates[axis], shape[axis]);
    size = size * shape[axis];
    position = if_within(index, shape[axis], position * shape[axis] + index, size);
  }
  return position;
}

Values coordinates_of(Value positions, const Shape& shape) {
  Values coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; positions = positions / shape[axis]) {
    coordinates[axis] = apply(Function::rem, positions, shape[axis]);
  }
  return coordinates;
}

Value positions_along(Value data, Value indices, int axis) {
  if (data.rank() != indices.rank()) {
    fail("the data has {} axes but the indices have {}", data.rank(), indices.rank());
  }
  const Value index = wrap_index(indices, data.dim(axis));
  Value position = scalar_like(index, 0);
  for (int i = 0; i < data.rank(); ++i) {
    if (i != axis) require_at_most(data, indices.dim(i), data.dim(i), "indices must fit the data");
    const Dim stride = product(extents(data, i + 1, data.rank()));
    position = position + (i == axis ? index : coordinate(indices, i)) * stride;
  }
  return if_within(index, data.dim(axis), position, count_of(data));
}

Value take_along(Value data, Value indices, int axis) {
  if (count_of(data) == data.dim(axis) && data.rank() == indices.rank()) {
    return gather(flatten(data), indices, 0);
  }
  return gather(flatten(data), positions_along(data, indices, axis), 0);
}

Value top_indices(Value x, int axis, const Dim& count, bool largest) {
  return move_axis(x.builder().add(ir::TopK{count, largest}, {move_axis(x, axis, -1)}), -1, axis);
}

Value arg_reduce(Combine combine, Value x, int axis, bool last) {
  // Comparing with a reduced extreme would find nothing where that is stored in fewer bits.
  if (!last) return top_indices(x, axis, 1, combine == Combine::max);
  return -arg_reduce(combine, flip(x, axis), axis) + (x.dim(axis) - 1);
}

Value reverse_prefixes(Value x, int axis, Value lengths) {
  const Value place = coordinate(x, axis), length = as_index(lengths);
  const Value source = select(place < length, length - place - 1.0, place);
  return take_along(x, broadcast(source, x.shape()), axis);
}

Value log_softmax(Value x, int axis) {
  if (x.dim(axis) == 0) return x;
  const Value top = arg_reduce(Combine::max, x, axis);
  const Value shifted = x - take_along(x, top, axis);
  // Leaving the greatest term, 1, out of the sum keeps the digits of a log probability near 0.
  const Value others = replace(apply(Function::exp, shifted), equal(coordinate(x, axis), top), 0.0);
  return shifted - apply(Function::log1p, sum(others, {axis}));
}

}  // namespace stoker::import
