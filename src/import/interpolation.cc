#include "import/interpolation.h"

namespace stoker::import {

Value Filter::weight(Value distance) const {
  const Value d = apply(Function::abs, distance);
  if (radius == 1) return maximum(1.0 - d, 0.0);
  // Keys' cubic convolution kernel.
  const double a = cubic_coefficient;
  const Value near = (d * (a + 2) - (a + 3)) * d * d + 1.0;
  const Value far = (((d - 5.0) * d + 8.0) * d - 4.0) * a;
  return select(d <= 1.0, near, where(d < 2.0, far, 0.0));
}

Taps Filter::taps(Value position) const {
  const Value below = apply(Function::floor, position), fraction = position - below;
  Taps result;
  for (int offset = 1 - radius; offset <= radius; ++offset) {
    result.push_back({as_index(below) + Dim(offset), weight(fraction - Dim(offset))});
  }
  return result;
}

Taps clamped(Taps taps, const Dim& extent) {
  for (Tap& tap : taps) tap.index = clamp(tap.index, 0.0, extent - 1);
  return taps;
}

Taps zero_padded(Taps taps, const Dim& extent) {
  for (Tap& tap : taps)
    tap.weight = where((tap.index >= 0.0) & (tap.index < extent), tap.weight, 0.0);
  return clamped(std::move(taps), extent);
}

Value sample(Value image, Value batch, const std::vector<Taps>& taps, Function combine) {
  Taps corners{{batch, scalar_like(image, 1)}};
  for (int axis = 0; axis < taps.size(); ++axis) {
    Taps next;
    for (const Tap& corner : corners) {
      for (const Tap& tap : taps[axis]) {
        next.push_back({corner.index * image.dim(axis + 1) + tap.index,
                        corner.weight * cast(tap.weight, image.element())});
      }
    }
    corners = std::move(next);
  }
  const Value pixels = merge(image, 0, image.rank() - 1);
  Value result;
  for (const Tap& corner : corners) {
    const Value term = gather(pixels, corner.index, 0) * unsqueeze(corner.weight, -1);
    result = result ? apply(combine, result, term) : term;
  }
  return result;
}

}  // namespace stoker::import
