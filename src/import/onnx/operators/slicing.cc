#include <algorithm>
#include <cstdlib>

#include "import/capacity.h"
#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Values filled_list(const Node& n, int count, const Dim& value) {
  return Values(count, dim_value(n.builder(), value));
}

/// A slice's start or end, counted from the start and cut to [least, most].
Dim bound(const Dim& given, const Dim& extent, const Dim& least, const Dim& most) {
  // Exporters write the largest int32 or int64 for "to the end".
  const int64_t far = extent.is_constant() ? kMaxElements : INT32_MAX;
  if (given.is_constant() && given.value() >= far) return most;
  if (given.is_constant() && given.value() <= -far) return ir::min(least, most);
  return ir::min(ir::max(given + is_negative(given) * extent, least), most);
}

Value slice_by_shapes(Value x, int axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail("its step is 0");
  step = std::clamp(step, -kMaxElements, kMaxElements);
  const Dim& extent = x.dim(axis);
  const Dim most = step > 0 ? extent : extent - 1;
  // TensorFlow's exporter writes a billion for "to the end".
  const bool is_endless = step > 0 && !extent.is_constant() && end == 1'000'000'000;
  if (is_endless) {
    x.builder().require(ir::Condition::Kind::at_most, extent, end, "a slice must reach the end");
  }
  const Dim first = bound(start, extent, 0, most);
  const Dim stop = bound(is_endless ? extent : end, extent, step > 0 ? 0 : -1, most);
  const Dim span = ir::max(step > 0 ? stop - first : first - stop, 0);
  return slice(x, axis, first, ceil_div(span, std::abs(step)), step);
}

/// The same rule on tensors, so that the host needs to know only the result's length.
Value slice_by_data(Value x, int axis, Value start, Value end, Value step) {
  const Dim& extent = x.dim(axis);
  const Value backwards = as_index(step < 0.0), most = -backwards + extent;
  const Value first = minimum(maximum(wrap_index(start, extent), 0.0), most);
  const Value stop = minimum(maximum(wrap_index(end, extent), -backwards), most);
  const Value span = maximum(select(step < 0.0, first - stop, stop - first), 0.0);
  const Value stride = apply(Function::abs, clamp(step, Dim(-kMaxElements), Dim(kMaxElements)));
  const Dim count = extent_of((span + stride - 1.0) / stride);
  return gather(x, iota(x.builder(), count) * step + first, axis);
}

Value slice_node(const Node& n) {
  Value x = n[0];
  const auto by_axis = [&](Value list, int64_t otherwise) {
    Values defaults = filled_list(n, x.rank(), otherwise);
    if (!list) return defaults;
    return spread_over_axes(elements_of(as_index(list)), n.setting("axes", 3), defaults);
  };
  const Values starts = by_axis(n.required_setting("starts", 1), 0);
  const Values ends = by_axis(n.required_setting("ends", 2), INT64_MAX);
  const Values steps = by_axis(n.optional(4), 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto start = known_dim(starts[axis]), end = known_dim(ends[axis]);
    const auto step = constant_integers(steps[axis]);
    x = start && end && step ? slice_by_shapes(x, axis, *start, *end, step->front())
                             : slice_by_data(x, axis, starts[axis], ends[axis], steps[axis]);
  }
  return x;
}

Variables split_node(const Node& n) {
  const Value x = n[0], given = n.setting("split", 1);
  const int axis = n.axis(x.rank(), 0);
  const Dim listed = given ? count_of(given) : 0;
  if (listed != 0 && listed != n.output_count())
    fail("it has {} lengths for {} outputs", fixed(listed, "the number of lengths"),
         n.output_count());
  const Shape lengths =
      listed != 0 ? extents_of(unstack(flatten(given), 0))
                  : chunks(x.dim(axis), ceil_div(x.dim(axis), std::max(n.output_count(), 1)),
                           n.output_count());
  const Values parts = split(x, axis, lengths);
  return {parts.begin(), parts.end()};
}

/// Which of `count` elements a padding mode puts at each of `positions`.
Value source_of(Value positions, Value count, std::string_view mode) {
  if (mode == "edge") return clamp(positions, 0.0, count - 1.0);
  if (mode == "wrap") return modulo(positions, count);
  const Value period = count * 2.0 - 2.0;
  const Value phase = apply(Function::rem, apply(Function::abs, positions), period);
  return minimum(phase, period - phase);
}

/// Negative amounts crop.
Value pad_or_crop(Value x, int axis, Value before, Value after, std::string_view mode,
                  const Operand& fill) {
  const auto head = known_dim(before), tail = known_dim(after);
  if (head == Dim(0) && tail == Dim(0)) return x;
  const Dim extent = x.dim(axis), length = extent_of(before + after + extent);
  if (mode == "constant" && head && tail) {
    const Value padded = pad_axis(x, axis, ir::max(*head, 0), ir::max(*tail, 0), fill);
    return slice(padded, axis, ir::max(0 - *head, 0), length);
  }
  const Value positions = iota(x.builder(), length) - before;
  if (mode == "constant") {
    return gather(pad_axis(x, axis, 1, 1, fill), clamp(positions, -1.0, extent) + 1.0, axis);
  }
  const Value skipped = maximum(-before, 0.0), kept = minimum(after, 0.0) - skipped + extent;
  return gather(x, source_of(positions - skipped, kept, mode) + skipped, axis);
}

Value pad(const Node& n) {
  Value x = n[0];
  const std::string_view mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Value given = n.setting("value", 2);
  const Operand fill = given && count_of(given) != 0
                           ? Operand(cast(only_element(given), x.element()))
                           : Operand(0.0);
  const Values pads = elements_of(as_index(n.required_setting("pads", 1)));
  const Value axes = n.optional(3);
  if (!axes && pads.size() != 2 * x.shape().size()) {
    fail("there are {} pads for {} axes", pads.size(), x.rank());
  }
  const auto middle = pads.begin() + std::ssize(pads) / 2;
  const Values before = spread_over_axes({pads.begin(), middle}, axes, filled_list(n, x.rank(), 0));
  const Values after = spread_over_axes({middle, pads.end()}, axes, filled_list(n, x.rank(), 0));
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = pad_or_crop(x, axis, before[axis], after[axis], mode, fill);
  }
  return x;
}

Value center_crop_pad(const Node& n) {
  Value x = n[0];
  const Values have = elements_of(dim_values(n.builder(), x.shape()));
  const Values want = spread_over_axes(elements_of(as_index(n[1])), n.setting("axes", 2), have);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim extent = extent_of(want[axis]), kept = ir::min(extent, x.dim(axis));
    const Dim head = floor_div(extent - kept, 2);
    x = slice(x, axis, floor_div(x.dim(axis) - kept, 2), kept);
    x = pad_axis(x, axis, head, extent - kept - head, 0.0);
  }
  return x;
}

Value concat_node(const Node& n) {
  // PyTorch lets a tensor of shape [0] join tensors of any rank.
  Values parts = n.inputs();
  std::erase_if(parts, [](Value part) { return part.shape() == Shape{0}; });
  return parts.empty() ? n[0] : concat(parts, n.axis(parts[0].rank()));
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", center_crop_pad},
    {"Concat", concat_node},
    {"Pad", pad},
    {"Slice", slice_node},
    {"Split", split_node},
};

}  // namespace

constexpr Family kSlicing{"Slicing, joining and padding", kOperators};

}  // namespace stoker::import::onnx
