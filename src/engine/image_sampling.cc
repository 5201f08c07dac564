// Resizing as gathers and sums. Positions are exact integers, whatever the engine's precision.

#include "engine/image_sampling.h"

#include <cmath>

namespace stoker::engine {
namespace {

using ir::Dim;
using ir::Function;
using ir::Value;

/// Along one axis, `source` pixels are resized to `resized`, of which the model sees `seen` from
/// `first` on. Those outside [0, resized) are a letterbox's bars.
struct Axis {
  Dim source, resized, first;
  int64_t seen;
};

/// Rounds a half to even, as torchvision does where it centres a crop.
Dim half_to_even(const Dim& n) {
  const Dim odd_half = floor_div(n, 2) - floor_div(n, 4) * 2;
  return floor_div(n + odd_half, 2);
}

Axis fit_axis(const Dim& source, const Dim& other_source, int64_t seen, int64_t other_seen,
              const ImageInput& image) {
  if (image.fit == Fit::stretch) return {source, seen, 0, seen};
  if (image.fit == Fit::crop) {
    const auto cover = [&](int64_t size) { return Dim(std::floor(size / image.crop_fraction)); };
    const Dim resized = max(cover(seen), floor_div(cover(other_seen) * source, other_source));
    return {source, resized, half_to_even(resized - seen), seen};
  }
  const Dim nearest = floor_div(source * other_seen * 2 + other_source, other_source * 2);
  const Dim resized = max(min(nearest, seen), 1);
  return {source, resized, Dim(0) - floor_div(Dim(seen) - resized, 2), seen};
}

Value clamp(Value x, const Dim& count) {
  const Value last = dim_value(x.builder(), count - 1);
  return map(Function::min, {map(Function::max, {x, scalar_like(x, 0)}), last});
}

/// Source pixels and their shares, each [seen, taps].
struct Taps {
  Value index, weight;
};

struct Filter {
  /// Bilinear has two parts of one tap, which fuse as plain arithmetic. Antialiased has one part,
  /// with as many taps as the sizes call for.
  std::vector<Taps> parts;
  /// [seen, 1], false on the bars.
  Value inside;
};

/// A triangle around each resized pixel's centre. Lengths are in units that make a source pixel
/// 2 * resized long, and a resized one 2 * source.
Filter make_filter(ir::Builder& builder, const Axis& axis, Resize resize) {
  const auto value = [&](const Dim& dim) { return dim_value(builder, dim); };
  const bool is_wide = resize == Resize::antialiased;
  const Dim pixel = axis.resized * 2;
  const Dim radius = is_wide ? max(axis.source * 2, pixel) : pixel;

  const Value position = unsqueeze(iota(builder, axis.seen), 1) + value(axis.first);
  const Value nearest = clamp(position, axis.resized);
  const Value centre = (nearest * 2 + 1) * value(axis.source);
  // Division truncates, so a negative quotient may be one high, but no tap lies below 0 anyway.
  const Value lowest = clamp((centre + value(axis.resized - radius)) / value(pixel), axis.source);

  std::vector<Value> indices{lowest, lowest + 1};
  if (is_wide) indices = {lowest + iota(builder, ceil_div(radius * 2, pixel))};

  Filter filter{.inside = map(Function::equal, {position, nearest})};
  Value total;
  for (const Value index : indices) {
    const Value distance = map(Function::abs, {(index * 2 + 1) * value(axis.resized) - centre});
    const Value height = map(Function::relu, {value(radius) - distance});
    const Value exists = map(Function::less, {index, value(axis.source)});
    const Value weight = select(exists, height, scalar_like(height, 0));
    filter.parts.push_back({clamp(index, axis.source), cast(weight, DataType::float32)});
    total = total ? total + weight : weight;
  }
  total = cast(reduce(ir::Combine::sum, total, {1}), DataType::float32);
  for (Taps& part : filter.parts) part.weight = part.weight / total;
  return filter;
}

Value along_rows(Value x) { return reshape(x, {x.dim(0), 1, 1}); }

/// Four bytes for each result, straight from the pictures, so pitch and channel order cost nothing.
Value interpolate(const Pictures& pictures, Value offsets, const Filter& rows,
                  const Filter& columns) {
  Value sum;
  for (const Taps& row : rows.parts) {
    for (const Taps& column : columns.parts) {
      const Value address = along_rows(row.index * dim_value(offsets.builder(), pictures.pitch)) +
                            column.index * pictures.pixel_bytes + offsets;
      const Value byte = cast(gather(pictures.bytes, address, 1), DataType::float32);
      const Value term = byte * along_rows(row.weight) * column.weight;
      sum = sum ? sum + term : term;
    }
  }
  return sum;
}

/// From [N, a, b, channels] to [N, b, seen, channels]. Whole rows are blended, which vectorises.
Value blend_rows_and_turn(Value x, const Taps& taps) {
  const Value rows = reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)});
  const Value near = cast(gather(rows, taps.index, 1), DataType::float32);
  const Value sum = reduce(ir::Combine::sum, near * unsqueeze(taps.weight, 2), {2});
  return move_axis(reshape(sum, {x.dim(0), sum.dim(1), x.dim(2), x.dim(3)}), 1, 2);
}

/// A wide filter is far cheaper one axis at a time.
Value average(const Pictures& pictures, Value offsets, const Filter& rows, const Filter& columns) {
  const auto& [bytes, height, width, pitch, pixel_bytes] = pictures;
  const ir::Pad last_gap{{0, 0}, {0, height * pitch - bytes.dim(1)}};
  Value x = bytes.builder().add(last_gap, {bytes, scalar_like(bytes, 0)});
  x = slice(reshape(x, {x.dim(0), height, pitch}), 2, 0, width * pixel_bytes);
  x = reshape(x, {x.dim(0), height, width, pixel_bytes});
  x = blend_rows_and_turn(blend_rows_and_turn(x, rows.parts[0]), columns.parts[0]);
  return gather(x, offsets, 3);
}

}  // namespace

Value sample(const Pictures& pictures, std::span<const int64_t> offsets, int64_t height,
             int64_t width, const ImageInput& image) {
  ir::Builder& builder = pictures.bytes.builder();
  const Filter rows = make_filter(
      builder, fit_axis(pictures.height, pictures.width, height, width, image), image.resize);
  const Filter columns = make_filter(
      builder, fit_axis(pictures.width, pictures.height, width, height, image), image.resize);
  const auto resize = image.resize == Resize::bilinear ? interpolate : average;
  const Value x = resize(pictures, dim_values(builder, ir::to_shape(offsets)), rows, columns);
  if (image.fit != Fit::letterbox) return x;
  const Value bar = scalar_like(x, image.fill);
  return select(along_rows(rows.inside), select(columns.inside, x, bar), bar);
}

}  // namespace stoker::engine
