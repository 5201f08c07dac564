#include "import/interpolation.h"
#include "import/onnx/convolution.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Value affine_grid(const Node& n) {
  const Value theta = n.ranked(0, 3);
  const Shape size = extents_of(n[1]);
  const int rank = static_cast<int>(size.size()) - 2;
  require_equal(theta, theta.dim(2), rank + 1, "the matrices must suit the size");
  const auto column = [&](int index) {
    return regroup(pick(theta, 2, index), 1, 1, Shape(std::max(rank, 0), 1));
  };
  Value grid = column(rank);
  for (int i = 0; i < rank; ++i) {
    const Dim& extent = size[i + 2];
    const Value place = cast(iota(n.builder(), extent), theta.element()) * 2.0;
    const Value unit =
        n.flag("align_corners") ? place / ir::max(extent - 1, 1) : (place + 1.0) / extent;
    grid = grid + along(unit - 1.0, i + 1, rank + 2) * column(rank - 1 - i);
  }
  return grid;
}

Taps grid_taps(const Node& n, Value unit, const Dim& extent) {
  const bool aligned = n.flag("align_corners");
  const Value position =
      aligned ? (unit + 1.0) * 0.5 * (extent - 1) : ((unit + 1.0) * extent - 1.0) * 0.5;
  const std::string_view mode =
      n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  Taps taps = mode == "nearest"
                  ? Taps{{as_index(apply(Function::round, position)), scalar_like(unit, 1)}}
                  : Filter{mode.ends_with("cubic") ? 2 : 1}.taps(position);
  const std::string_view padding = n.choice("padding_mode", {"zeros", "border", "reflection"});
  if (padding == "zeros") return zero_padded(taps, extent);
  if (padding == "border") return clamped(taps, extent);
  // The mirrors stand on the outer elements if aligned, and else just beyond them.
  const Dim period = aligned ? ir::max(extent * 2 - 2, 1) : extent * 2;
  for (Tap& tap : taps) {
    const Value phase = modulo(tap.index, period);
    tap.index = minimum(phase, -phase + (aligned ? period : period - 1));
  }
  return taps;
}

Value grid_sample(const Node& n) {
  const Value x = n.at_least(0, 3), grid = n.ranked(1, x.rank());
  const Values units = axis_list(flip(grid, grid.rank() - 1));
  if (units.size() != x.rank() - 2)
    fail("the grid needs {} coordinates for each point", x.rank() - 2);
  if (units.size() > 3) fail("it has {} spatial axes, and the limit is 3", units.size());
  std::vector<Taps> taps;
  for (const Value unit : units)
    taps.push_back(grid_taps(n, unit, x.dim(2 + static_cast<int>(taps.size()))));
  const Value image = move_axis(is_float(x.element()) ? x : cast(x, DataType::float64), 1, -1);
  return cast(move_axis(sample(image, coordinate(units[0], 0), taps), -1, 1), x.element());
}

/// The points that RoiAlign samples along one axis, over [regions, bins, samples].
struct Samples {
  Taps taps;
  /// How many of the samples each region has.
  Value count;
};

Samples roi_samples(const Node& n, int axis, const Dim& bins) {
  const bool centered =
      n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                  {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value corners = n.ranked(1, 2) * n.real("spatial_scale", 1) - (centered ? 0.5 : 0.0);
  const Value start = along(pick(corners, 1, 1 - axis), 0, 3);
  const Value span = along(pick(corners, 1, 3 - axis), 0, 3) - start;
  const Value bin = (centered ? span : maximum(span, 1.0)) / bins;
  const int64_t ratio = n.integer("sampling_ratio", 0);
  const Value count =
      ratio > 0 ? scalar_like(bin, static_cast<double>(ratio)) : apply(Function::ceil, bin);
  const Dim most = extent_of(maximum(reduce(Combine::max, flatten(count), {0}), 1.0));

  const auto places = [&](const Dim& length, int at) {
    return along(cast(iota(n.builder(), length), bin.element()), at, 3);
  };
  // A region with fewer samples repeats its last, with no weight in a mean.
  const Value sample = minimum(places(most, 2), count - 1.0);
  const Value position = start + places(bins, 1) * bin + (sample + 0.5) * bin / maximum(count, 1.0);
  const Dim& extent = n[0].dim(axis + 2);
  Value counts = (position >= -1.0) & (position <= extent) & (count > 0.0);
  if (n.text("mode", "avg") == "avg") counts = counts & (places(most, 2) < count);
  Taps taps = clamped(Filter{1}.taps(clamp(position, 0.0, extent - 1)), extent);
  for (Tap& tap : taps) tap.weight = where(counts, tap.weight, 0.0);
  return {taps, maximum(count, 1.0)};
}

Value roi_align(const Node& n) {
  const Value image = move_axis(n.ranked(0, 4), 1, -1);
  Samples rows = roi_samples(n, 0, n.integer("output_height", 1));
  Samples columns = roi_samples(n, 1, n.integer("output_width", 1));
  // Over [regions, row bins, column bins, row samples, column samples].
  const auto place = [](Taps& taps, int first, int second) {
    for (Tap& tap : taps) {
      for (Value* x : {&tap.index, &tap.weight}) *x = unsqueeze(unsqueeze(*x, first), second);
    }
  };
  place(rows.taps, 2, 4);
  place(columns.taps, 1, 3);
  const bool averages = n.choice("mode", {"avg", "max"}) == "avg";
  const Value points = sample(image, along(as_index(n[2]), 0, 5), {rows.taps, columns.taps},
                              averages ? Function::add : Function::max);
  const Value pooled =
      regroup(reduce(averages ? Combine::sum : Combine::max, points, {3, 4}), 3, 5, {});
  return move_axis(averages ? pooled / along(rows.count * columns.count, 0, 4) : pooled, -1, 1);
}

Value max_roi_pool(const Node& n) {
  const Integers bins = n.integers("pooled_shape");
  if (bins.size() != 2) fail("pooled_shape must have two entries");
  const Value regions = n.ranked(1, 2);
  const Value scaled = regions * n.real("spatial_scale", 1);
  const Value corners = as_index(scaled + where(scaled < 0.0, scalar_like(scaled, -0.5), 0.5));
  Value x = gather(n.ranked(0, 4), as_index(pick(regions, 1, 0)), 0);
  for (const int axis : {2, 3}) {
    const Dim count = bins[axis - 2];
    const Value start = along(pick(corners, 1, 4 - axis), 0, 5);
    const Value span = maximum(along(pick(corners, 1, 6 - axis), 0, 5) - start + 1.0, 1.0);
    const Value bin = along(iota(n.builder(), count), axis, 5);
    x = unsqueeze(x, axis);
    const Value offset = coordinate(x, axis + 1) - start;
    const Value is_inside = (offset >= bin * span / count) & (offset * count < (bin + 1.0) * span);
    x = squeeze(reduce(Combine::max, where(is_inside, x, -kInfinity), {axis + 1}), axis + 1);
  }
  return replace(x, equal(x, -kInfinity), 0.0);
}

Value deform_conv(const Node& n) {
  const Value x = n[0], weights = n[1];
  const Window window = stated_window(n, x, kernel_size(weights));
  const int rank = x.rank() - 2;
  const Dim groups = n.integer("offset_group", 1);
  if (rank > 3 || groups.value() < 1) fail("it needs at most 3 spatial axes and an offset group");
  const Shape kernel = ir::to_shape(window.size),
              result = extents(n.ranked(2, x.rank()), 2, x.rank());
  // Over [batch and offset group, window..., result...].
  const Shape grid = joined(joined({x.dim(0) * groups}, kernel), result);
  const Value offsets = reshape(n[2], joined({grid[0], product(kernel), rank}, result));
  std::vector<Taps> taps;
  for (int i = 0; i < rank; ++i) {
    const Value offset = reshape(pick(offsets, 2, i), grid);
    const Value regular = coordinate(offset, 1 + i) * Dim(window.dilation[i]) +
                          coordinate(offset, 1 + rank + i) * Dim(window.stride[i]) -
                          window.before[i];
    taps.push_back(zero_padded(Filter{1}.taps(cast(regular, x.element()) + offset), x.dim(i + 2)));
  }
  const Value image = move_axis(regroup(x, 0, 2, {grid[0], floor_div(x.dim(1), groups)}), 1, -1);
  Value points = sample(image, coordinate(taps[0][0].index, 0), taps);
  if (n.optional(4)) points = points * reshape(n[4], joined(grid, {1}));

  // With the window's elements as channels, what is left is a convolution of size 1.
  const Value columns =
      reshape(move_axis(points, -1, 1), joined({x.dim(0), x.dim(1) * product(kernel)}, result));
  const Value flat = regroup(merge(weights, 1, x.rank()), 2, 2, Shape(rank, 1));
  const Integers ones(rank, 1);
  return convolve(columns, flat, n.optional(3), {ones, ones, ones, Shape(rank, 0), Shape(rank, 0)},
                  n.integer("group", 1));
}

constexpr Operator kOperators[] = {
    {"AffineGrid", affine_grid, kWiden}, {"DeformConv", deform_conv, kWiden},
    {"GridSample", grid_sample, kWiden}, {"MaxRoiPool", max_roi_pool, kWiden},
    {"RoiAlign", roi_align, kWiden},
};

}  // namespace

constexpr Family kSampling{"Sampling at given positions", kOperators};

}  // namespace stoker::import::onnx
