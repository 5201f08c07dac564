#include "import/onnx/open_sequence.h"

#include "base/error.h"
#include "import/selection.h"
#include "import/sizes.h"

namespace stoker::import::onnx {
namespace {

Value starts_of(Value lengths) { return prefix_scan(Combine::sum, lengths, 0) - lengths; }

/// For each element of a tensor of `shape` that is made of items with these `lengths` along `axis`,
/// where it is among the items' elements.
Value places_in_items(const Shape& shape, int axis, Value lengths) {
  const Value whole = filled(lengths, 0, shape);
  const Value rows = merge(merge(whole, axis + 1, whole.rank()), 0, axis);
  const Value starts = starts_of(lengths);
  const Value ends =
      scatter(Combine::sum, filled(lengths, 1, lengths.shape()), starts + lengths, shape[axis]);
  const Value item = along(prefix_scan(Combine::sum, ends, 0), 1, 3);
  const Value start = gather(starts, item, 0);
  const Value row = start * rows.dim(0) + coordinate(rows, 0) * gather(lengths, item, 0) +
                    coordinate(rows, 1) - start;
  return reshape(row * rows.dim(2) + coordinate(rows, 2), shape);
}

/// The known `extents`, and otherwise those that `row` has.
Shape shape_from(const OpenSequence::Extents& extents, Value row) {
  Shape shape;
  for (const auto& extent : extents) {
    shape.push_back(extent ? Dim(*extent) : extent_of(pick(row, 0, std::ssize(shape))));
  }
  return shape;
}

}  // namespace

OpenSequence OpenSequence::empty(ir::Builder& builder, DataType type, Extents extents) {
  return {broadcast(scalar(builder, type, 0), {0}),
          broadcast(dim_value(builder, 0), {0, std::ssize(extents)}), std::move(extents)};
}

OpenSequence OpenSequence::of(Value item) {
  Extents extents;
  for (const Dim& dim : item.shape()) {
    extents.push_back(dim.is_constant() ? std::optional(dim.value()) : std::nullopt);
  }
  return {flatten(item), unsqueeze(dim_values(item.builder(), item.shape()), 0), extents};
}

OpenSequence OpenSequence::split(Value x, int axis, Value lengths) {
  require_equal(x, extent_of(sum(lengths, {0})), x.dim(axis), "the parts must add up to the axis");
  OpenSequence parts = of(x);
  const Value places = flatten(places_in_items(x.shape(), axis, lengths));
  parts.elements = scatter(Combine::sum, parts.elements, places, count_of(x));
  parts.shapes =
      select(equal(coordinate(parts.shapes, 1), Dim(axis)), unsqueeze(lengths, 1), parts.shapes);
  parts.extents[axis] = x.builder().uniform(lengths);
  return parts;
}

OpenSequence OpenSequence::followed_by(const OpenSequence& other) const {
  if (other.rank() != rank()) fail("a sequence of open length must hold tensors of one rank");
  OpenSequence both{join({elements, other.elements}, 0), join({shapes, other.shapes}, 0), extents};
  for (int axis = 0; axis < rank(); ++axis) {
    if (extents[axis] != other.extents[axis]) both.extents[axis].reset();
  }
  return both;
}

OpenSequence OpenSequence::unsqueezed(int axis) const {
  const Values sides = import::split(shapes, 1, {axis, rank() - axis});
  OpenSequence result{elements, join({sides[0], filled(shapes, 1, {length(), 1}), sides[1]}, 1),
                      extents};
  result.extents.insert(result.extents.begin() + axis, 1);
  return result;
}

OpenSequence OpenSequence::squeezed(int axis) const {
  const Values sides = import::split(shapes, 1, {axis, 1, rank() - axis - 1});
  OpenSequence result{elements, join({sides[0], sides[2]}, 1), extents};
  result.extents.erase(result.extents.begin() + axis);
  return result;
}

Value OpenSequence::at(Value index) const {
  const Shape shape = shape_from(extents, gather(shapes, index, 0));
  const Value starts = starts_of(squeeze(reduce(Combine::product, shapes, {1}), 1));
  return reshape(
      gather(elements, iota(index.builder(), product(shape)) + gather(starts, index, 0), 0), shape);
}

Value OpenSequence::concatenated(int axis) const {
  require_at_most(elements, 1, length(), "the sequence must not be empty");
  const Value lengths = pick(shapes, 1, axis);
  const Value is_joined = equal(coordinate(shapes, 1), Dim(axis));
  Extents known = extents;
  known[axis].reset();
  const Shape shape = shape_from(
      known, flatten(select(is_joined, sum(shapes, {0}), reduce(Combine::max, shapes, {0}))));
  // The greatest extents account for every element only if all items have them.
  require_equal(elements, product(shape), elements.dim(0), "joined tensors must match");
  return gather(elements, places_in_items(shape, axis, lengths), 0);
}

}  // namespace stoker::import::onnx
