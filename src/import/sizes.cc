#include "import/sizes.h"

#include <algorithm>

#include "base/error.h"
#include "import/capacity.h"

namespace stoker::import {

Value only_element(Value x) {
  require_equal(x, count_of(x), 1, "a scalar operand must have one element");
  return reshape(x, {});
}

Values axis_list(Value x) {
  // Refusing it later would take long, since each entry becomes nodes.
  if (x.rank() > 0 && x.dim(-1).is_at_least(2 * kMaxRank + 1)) {
    fail("a list for its axes has {} entries, and the limit is {} axes", x.dim(-1).text(),
         kMaxRank);
  }
  return unstack(x, -1);
}

Values elements_of(Value x) { return axis_list(flatten(x)); }

std::optional<Dim> known_dim(Value scalar) {
  const auto dims = scalar.builder().dims(as_index(only_element(scalar)));
  return dims ? std::optional(dims->front()) : std::nullopt;
}

Dim extent_of(Value scalar) { return scalar.builder().measure(as_index(only_element(scalar))); }

Shape extents_of(const Values& scalars) {
  Shape shape;
  for (const Value scalar : scalars) shape.push_back(extent_of(scalar));
  return shape;
}

Shape extents_of(Value vector) { return extents_of(elements_of(vector)); }

Dim is_negative(const Dim& dim) {
  if (dim.is_at_least(0)) return 0;
  return Dim(-1).is_at_least(dim) ? Dim(1) : ir::min(ir::max(0 - dim, 0), 1);
}

void require_equal(Value in, const Dim& a, const Dim& b, std::string_view reason) {
  in.builder().require(ir::Condition::Kind::equal, a, b, reason);
}

void require_at_most(Value in, const Dim& a, const Dim& b, std::string_view reason) {
  in.builder().require(ir::Condition::Kind::at_most, a, b, reason);
}

int64_t fixed(const Dim& dim, std::string_view what) {
  if (!dim.is_constant()) fail("{} must be the same for all inputs; fix it in the export", what);
  return dim.value();
}

Shape chunks(const Dim& total, const Dim& length, int64_t count) {
  if (count > kMaxPieces) fail("there are {} parts, and the limit is {}", count, kMaxPieces);
  Shape lengths(count, length);
  if (count > 0) lengths.back() = total - length * (count - 1);
  return lengths;
}

Values split(Value x, int axis, const Shape& lengths) {
  Dim total;
  for (const Dim& length : lengths) {
    require_at_most(x, 0, length, "a part's length must not be negative");
    total = total + length;
  }
  require_equal(x, total, x.dim(checked_axis(axis, x.rank())), "the parts must add up to the axis");
  Values parts;
  Dim start;
  for (const Dim& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

Values unstack(Value x, int axis) {
  const int64_t count = fixed(x.dim(checked_axis(axis, x.rank())), "the length of a list");
  Values parts = split(x, axis, chunks(count, 1, count));
  for (Value& part : parts) part = squeeze(part, axis);
  return parts;
}

Value reshape_inferring(Value x, Shape shape) {
  if (std::ranges::count(shape, Dim(-1)) > 1)
    fail("the shape {} has more than one -1", text(shape));
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    const Dim rest = product(shape);
    if (rest == 0) fail("the -1 could be anything, since another axis is empty");
    const auto exact = count_of(x).divided_by(rest);
    *open = exact ? *exact : floor_div(count_of(x), ir::max(rest, 1));
  }
  for (const Dim& extent : shape) require_at_most(x, 0, extent, "an extent must not be negative");
  return reshape(x, shape);
}

}  // namespace stoker::import
