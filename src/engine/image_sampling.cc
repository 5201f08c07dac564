// Resizing as gathers and sums. Positions are exact integers, whatever the engine's precision.

#include "engine/image_sampling.h"

#include <cmath>
#include <tuple>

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

Value at_least_zero(Value x) { return map(Function::relu, {x}); }
Value below(Value x, const Dim& count) {
  return map(Function::min, {x, dim_value(x.builder(), count - 1)});
}
Value to_float(Value x) { return cast(x, DataType::float32); }

/// The pixels that the model sees along an axis. Lengths are in units that make a source pixel
/// 2 * resized long, and a resized one 2 * source.
class Ruler {
 public:
  Ruler(ir::Builder& builder, Axis axis) : builder_(builder), axis_(std::move(axis)) {}

  /// [seen, 1], false on the bars.
  Value is_inside() const { return map(Function::equal, {position(), nearest()}); }

  /// The source pixels on either side of each centre, and the second's share, each [seen, 1].
  std::tuple<Value, Value, Value> neighbours() const {
    const Value pixel = value(axis_.resized * 2);
    const Value from_first = at_least_zero(centre() - value(axis_.resized));
    const Value low = from_first / pixel;
    return {low, below(low + 1, axis_.source),
            to_float(from_first - low * pixel) / to_float(pixel)};
  }

  /// The source pixels under a triangle around each centre, and their shares, each [seen, taps].
  std::pair<Value, Value> triangle() const {
    const Dim pixel = axis_.resized * 2;
    const Dim radius = max(axis_.source * 2, pixel);
    const Value lowest = at_least_zero(centre() + value(axis_.resized - radius)) / value(pixel);
    const Value index = lowest + iota(builder_, ceil_div(radius * 2, pixel));
    const Value distance = map(Function::abs, {(index * 2 + 1) * value(axis_.resized) - centre()});
    const Value exists = map(Function::less, {index, value(axis_.source)});
    const Value height = select(exists, at_least_zero(value(radius) - distance), value(0));
    const Value weight = to_float(height) / to_float(value(radius));  // Sums stay small for FP16.
    return {below(index, axis_.source), weight / reduce(ir::Combine::sum, weight, {1})};
  }

 private:
  Value value(const Dim& dim) const { return dim_value(builder_, dim); }
  Value position() const { return unsqueeze(iota(builder_, axis_.seen), 1) + value(axis_.first); }
  Value nearest() const { return below(at_least_zero(position()), axis_.resized); }
  Value centre() const { return (nearest() * 2 + 1) * value(axis_.source); }

  ir::Builder& builder_;
  Axis axis_;
};

Value along_rows(Value x) { return unsqueeze(x, 2); }

/// Four bytes for each result, straight from the pictures, so pitch and channel order cost nothing.
Value interpolate(const Pictures& pictures, Value offsets, const Ruler& rows,
                  const Ruler& columns) {
  Value top, bottom, down, left, right, across;
  std::tie(top, bottom, down) = rows.neighbours();
  std::tie(left, right, across) = columns.neighbours();
  const auto mix = [](Value a, Value b, Value share) { return a + (b - a) * share; };
  const auto byte = [&](Value y, Value x) {
    const Value row = along_rows(y * dim_value(y.builder(), pictures.pitch));
    return to_float(gather(pictures.bytes, row + (x * pictures.pixel_bytes + offsets), 1));
  };
  const auto line = [&](Value y) { return mix(byte(y, left), byte(y, right), across); };
  return mix(line(top), line(bottom), along_rows(down));
}

/// From [N, a, b, channels] to [N, b, seen, channels]. Whole rows are blended, which vectorises.
Value blend_rows_and_turn(Value x, const Ruler& ruler) {
  const auto [index, weight] = ruler.triangle();
  const Value rows = gather(reshape(x, {x.dim(0), x.dim(1), x.dim(2) * x.dim(3)}), index, 1);
  const Value sum = reduce(ir::Combine::sum, to_float(rows) * along_rows(weight), {2});
  return move_axis(reshape(sum, {x.dim(0), sum.dim(1), x.dim(2), x.dim(3)}), 1, 2);
}

/// A wide filter is far cheaper one axis at a time.
Value average(const Pictures& pictures, Value offsets, const Ruler& rows, const Ruler& columns) {
  const auto& [bytes, height, width, pitch, pixel_bytes] = pictures;
  const ir::Pad last_gap{{0, 0}, {0, height * pitch - bytes.dim(1)}};
  Value x = bytes.builder().add(last_gap, {bytes, scalar_like(bytes, 0)});
  x = slice(reshape(x, {x.dim(0), height, pitch}), 2, 0, width * pixel_bytes);
  x = reshape(x, {x.dim(0), height, width, pixel_bytes});
  x = blend_rows_and_turn(blend_rows_and_turn(x, rows), columns);
  return gather(x, offsets, 3);
}

}  // namespace

Value sample(const Pictures& pictures, std::span<const int64_t> offsets, int64_t height,
             int64_t width, const ImageInput& image) {
  ir::Builder& builder = pictures.bytes.builder();
  const Ruler rows(builder, fit_axis(pictures.height, pictures.width, height, width, image));
  const Ruler columns(builder, fit_axis(pictures.width, pictures.height, width, height, image));
  const auto resize = image.resize == Resize::bilinear ? interpolate : average;
  const Value x = resize(pictures, dim_values(builder, ir::to_shape(offsets)), rows, columns);
  if (image.fit != Fit::letterbox) return x;
  const Value bar = scalar_like(x, image.fill);
  return select(along_rows(rows.is_inside()), select(columns.is_inside(), x, bar), bar);
}

}  // namespace stoker::engine
