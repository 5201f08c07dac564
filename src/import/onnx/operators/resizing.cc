#include <cmath>

#include "import/interpolation.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

/// What happens to one axis. The scalars are float32.
struct Stretch {
  Dim from, to;
  Value scale;
  /// The part that tf_crop_and_resize takes, as fractions.
  Value start, end;
};

Value real(Value like, const Dim& dim) { return as_float(dim_value(like.builder(), dim)); }

std::string_view transform_of(const Node& n) {
  if (n.opset() < 11) return "asymmetric";
  return n.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

std::string_view rounding_of(const Node& n) {
  if (n.opset() < 11) return "floor";
  return n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

Dim scaled_extent(const Dim& extent, Value scale) {
  // A scale with few binary digits multiplies exactly, so the result follows from the shapes.
  constexpr double kDenominator = 1024;
  const double numerator = scale.builder().uniform(scale).value_or(0) * kDenominator;
  if (numerator > 0 && numerator < 1e9 && numerator == std::floor(numerator)) {
    return floor_div(extent * static_cast<int64_t>(numerator), static_cast<int64_t>(kDenominator));
  }
  return extent_of(scale * extent);
}

Value nonempty(Value list) { return list && count_of(list) != 0 ? list : Value(); }

void fit_sizes(const Node& n, Value sizes, Value axes, std::vector<Stretch>& stretches) {
  const Value x = n[0];
  const Values wanted = spread_over_axes(elements_of(as_index(sizes)), axes,
                                         elements_of(dim_values(n.builder(), x.shape())));
  const Axes chosen = axes ? checked_axes(n.integers("axes"), x.rank()) : axis_range(0, x.rank());
  const std::string_view policy =
      n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Value common;
  for (const int axis : chosen) {
    Stretch& stretch = stretches[axis];
    stretch.to = extent_of(wanted[axis]);
    const auto whole = stretch.to.divided_by(stretch.from);
    stretch.scale = whole ? real(x, *whole) : real(x, stretch.to) / stretch.from;
    const Function fit = policy == "not_larger" ? Function::min : Function::max;
    common = common ? apply(fit, common, stretch.scale) : stretch.scale;
  }
  if (policy == "stretch") return;
  for (const int axis : chosen) {
    stretches[axis].scale = common;
    stretches[axis].to = extent_of(common * stretches[axis].from + 0.5);
  }
}

std::vector<Stretch> stretches_of(const Node& n) {
  const Value x = n[0], axes = nonempty(n.setting("axes", 4));
  const Values zeros(x.rank(), real(x, 0)), ones(x.rank(), real(x, 1));
  Values starts = zeros, ends = ones;
  if (transform_of(n) == "tf_crop_and_resize") {
    const Values roi = elements_of(as_float(n[1]));
    const auto middle = roi.begin() + std::ssize(roi) / 2;
    starts = spread_over_axes({roi.begin(), middle}, axes, zeros);
    ends = spread_over_axes({middle, roi.end()}, axes, ones);
  }
  const Value sizes = nonempty(n.optional(3));
  const Value given = nonempty(n.setting("scales", n.opset() < 11 ? 1 : 2));
  if (!sizes && !given) fail("it has neither scales nor sizes");
  if (!axes) require_equal(x, count_of(sizes ? sizes : given), x.rank(), "each axis needs a size");
  const Values scales = sizes ? ones : spread_over_axes(elements_of(as_float(given)), axes, ones);

  std::vector<Stretch> stretches;
  for (int i = 0; i < x.rank(); ++i) {
    stretches.push_back(
        {x.dim(i), scaled_extent(x.dim(i), scales[i]), scales[i], starts[i], ends[i]});
  }
  if (sizes) fit_sizes(n, sizes, axes, stretches);
  return stretches;
}

/// Where on the input's axis each element of the result's lies.
Value source_positions(const Node& n, const Stretch& s) {
  const Value place = as_float(iota(n.builder(), s.to));
  const std::string_view transform = transform_of(n);
  if (transform == "asymmetric") return place / s.scale;
  if (transform == "tf_half_pixel_for_nn") return (place + 0.5) / s.scale;
  const Value is_long = real(place, s.to) > 1.0;
  const Dim last = s.from - 1, gaps = ir::max(s.to - 1, 1);
  if (transform == "align_corners") return place * last / gaps;
  if (transform == "tf_crop_and_resize") {
    return select(is_long, s.start * last + place * (s.end - s.start) * last / gaps,
                  (s.start + s.end) * 0.5 * last);
  }
  const Value centered = (place + 0.5) / s.scale - 0.5;
  if (transform == "pytorch_half_pixel") return where(is_long, centered, 0.0);
  if (transform == "half_pixel") return centered;
  return centered + (real(place, s.from) - real(place, s.to) / s.scale) * 0.5;
}

Value nearest_indices(const Node& n, const Stretch& s) {
  const std::string_view transform = transform_of(n), rounding = rounding_of(n);
  // The usual upsampling repeats each element, which needs no floats.
  const double scale = n.builder().uniform(s.scale).value_or(0);
  const bool repeats = transform == "asymmetric"
                           ? rounding == "floor"
                           : transform.find("half_pixel") != std::string_view::npos &&
                                 !transform.starts_with("tf") && rounding.starts_with("round");
  if (repeats && scale >= 1 && scale == std::floor(scale)) return iota(n.builder(), s.to) / scale;

  const Value position = source_positions(n, s);
  Value rounded = apply(rounding == "ceil" ? Function::ceil : Function::floor, position);
  if (rounding == "round_prefer_floor") rounded = apply(Function::ceil, position - 0.5);
  if (rounding == "round_prefer_ceil") rounded = apply(Function::floor, position + 0.5);
  if (n.opset() < 11) rounded = select(s.scale < 1.0, apply(Function::ceil, position), rounded);
  return clamp(as_index(rounded), 0.0, s.from - 1);
}

/// Blends two neighbours. This is elementwise, so it fuses with what follows.
Value resize_linear(Value x, int axis, Value position) {
  Value result;
  for (const Tap& tap : clamped(Filter{1}.taps(position), x.dim(axis))) {
    const Value term =
        gather(x, tap.index, axis) * along(cast(tap.weight, x.element()), axis, x.rank());
    result = result ? result + term : term;
  }
  return result;
}

/// Sums over any number of neighbours. Antialiasing widens the filter as the axis shrinks.
Value resize_filtered(const Node& n, Value x, int axis, const Stretch& s, const Filter& filter) {
  const Value squash = n.flag("antialias") ? minimum(s.scale, 1.0) : real(x, 1);
  const Dim radius = extent_of(apply(Function::ceil, real(x, filter.radius) / squash));
  const Value position = unsqueeze(source_positions(n, s), 1);
  const Value index =
      as_index(apply(Function::floor, position)) + (iota(n.builder(), radius * 2) - (radius - 1));
  const Taps all{{index, filter.weight((as_float(index) - position) * squash)}};
  const Tap tap = (n.flag("exclude_outside") ? zero_padded : clamped)(all, s.from)[0];
  const Value weight = cast(tap.weight / sum(tap.weight, {1}), x.element());
  const Value spread = reshape(weight, joined(weight.shape(), Shape(x.rank() - axis - 1, 1)));
  return squeeze(sum(gather(x, tap.index, axis) * spread, {axis + 1}), axis + 1);
}

Value resize(const Node& n) {
  const std::string_view mode = n.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const bool crops = transform_of(n) == "tf_crop_and_resize";
  const bool in_floats = mode != "nearest" && !is_float(n[0].element());
  const std::vector<Stretch> stretches = stretches_of(n);
  Value x = in_floats ? as_float(n[0]) : n[0];
  Value is_outside = scalar(n.builder(), DataType::boolean, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Stretch& s = stretches[axis];
    if (!crops && n.builder().uniform(s.scale) == 1.0) continue;
    const Value position = source_positions(n, s);
    if (mode == "nearest") {
      x = gather(x, nearest_indices(n, s), axis);
    } else if (mode == "cubic" || n.flag("antialias")) {
      x = resize_filtered(n, x, axis, s, {mode == "cubic" ? 2 : 1, n.real("cubic_coeff_a", -0.75)});
    } else {
      x = resize_linear(x, axis, position);
    }
    is_outside = is_outside | along((position < 0.0) | (position > s.from - 1), axis, x.rank());
  }
  if (crops) x = replace(x, is_outside, n.real("extrapolation_value", 0));
  return cast(in_floats ? apply(Function::round, x) : x, n[0].element());
}

constexpr Operator kOperators[] = {
    {"Resize", resize, kWiden},
    {"Upsample", resize, kWiden},
};

}  // namespace

constexpr Family kResizing{"Resizing", kOperators};

}  // namespace stoker::import::onnx
