#include "import/onnx/axes.h"

#include <algorithm>

#include "base/error.h"

namespace stoker::import::onnx {

std::optional<Integers> constant_integers(Value x) {
  if (count_of(x) == 0) return Integers();
  const auto dims = x.builder().dims(as_index(x));
  return dims && is_static(*dims) ? std::optional(evaluate(*dims)) : std::nullopt;
}

Axes checked_axes(const Integers& axes, int rank) {
  Axes result;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    if (std::ranges::count(result, axis) > 0) fail("axis {} is named twice", axis);
    result.push_back(axis);
  }
  return result;
}

Values spread_over_axes(const Values& values, Value axes, const Values& otherwise) {
  const int rank = static_cast<int>(otherwise.size());
  const Values named = axes ? elements_of(axes) : Values();
  if (axes ? named.size() != values.size() : values.size() > rank) {
    fail("there are {} values for {} axes", values.size(), axes ? named.size() : rank);
  }
  Values result = otherwise;
  if (!axes) {
    std::ranges::copy(values, result.begin());
  } else if (const auto known = constant_integers(axes)) {
    const Axes places = checked_axes(*known, rank);
    for (size_t i = 0; i < places.size(); ++i) result[places[i]] = values[i];
  } else {
    // Looking an axis up has one that is out of range reported.
    const Value places = gather(iota(axes.builder(), rank), flatten(as_index(axes)), 0);
    for (size_t i = 0; i < values.size(); ++i) {
      for (int axis = 0; axis < rank; ++axis) {
        const Value is_named = equal(pick(places, 0, static_cast<int64_t>(i)), Dim(axis));
        result[axis] = select(is_named, values[i], result[axis]);
      }
    }
  }
  return result;
}

Values axis_flags(Value axes, int rank) {
  const auto flag = [&](double value) { return scalar(axes.builder(), DataType::boolean, value); };
  return spread_over_axes(Values(elements_of(axes).size(), flag(1)), axes, Values(rank, flag(0)));
}

Value without_axes(Value x, Value axes) {
  const int kept = x.rank() - static_cast<int>(elements_of(axes).size());
  if (kept < 0) fail("it names more axes than the {} that there are", x.rank());
  const Values is_dropped = axis_flags(axes, x.rank());
  Values shape(kept, dim_value(x.builder(), 0));
  Value next = dim_value(x.builder(), 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Value is_kept = logical_not(is_dropped[axis]);
    if (known_dim(is_kept) == Dim(0)) require_equal(x, x.dim(axis), 1, "a dropped axis must be 1");
    for (int i = 0; i < kept; ++i) {
      shape[i] = replace(shape[i], is_kept & equal(next, Dim(i)), x.dim(axis));
    }
    next = next + as_index(is_kept);
  }
  return reshape(x, kept > 0 ? extents_of(stack(shape, 0)) : Shape());
}

Value around_axis(Value x, Value axis) {
  const Values is_chosen = axis_flags(only_element(axis), x.rank());
  Values shape(3, dim_value(x.builder(), 1));
  Value is_past = scalar(x.builder(), DataType::boolean, 0);
  for (int i = 0; i < x.rank(); ++i) {
    const Value group = as_index(is_past) * 2.0 + as_index(is_chosen[i]);
    for (int j = 0; j < 3; ++j)
      shape[j] = select(equal(group, Dim(j)), shape[j] * x.dim(i), shape[j]);
    is_past = is_past | is_chosen[i];
  }
  return reshape(x, extents_of(stack(shape, 0)));
}

}  // namespace stoker::import::onnx
