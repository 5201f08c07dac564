#pragma once

#include "base/math.h"
#include "cpu/matrix.h"
#include "program/program.h"

namespace stoker::cpu {

/// One axis of a sliding window at known sizes.
struct Axis {
  int64_t input, output, size, stride, dilation, before;

  /// Where an output's first tap lies, which may be in the padding.
  int64_t origin(int64_t position) const { return position * stride - before; }
  /// Those of an output's taps that fall on the input.
  Range taps_inside(int64_t position) const {
    const int64_t first = ceil_div(std::max<int64_t>(-origin(position), 0), dilation);
    const int64_t end = std::min(size, ceil_div(input - origin(position), dilation));
    return end > first ? Range{first, end - first} : Range{};
  }
  /// How much of the padded input the windows cover.
  int64_t span() const { return (output - 1) * stride + (size - 1) * dilation + 1; }
  /// Whether each output reads just one input, and no padding.
  bool is_pointwise() const { return size == 1 && before == 0 && span() <= input; }
  auto operator<=>(const Axis&) const = default;
};

/// A convolution over dense, channels-last images. With no axes it is a product of `images` rows.
struct Geometry {
  int64_t images, channels, features, groups = 1;
  std::vector<Axis> axes;
  /// Of the input. The weights have it too, or are int8 if it has 8 bits.
  DataType type = DataType::float32;
  bool has_bias = false;

  DataType sum_type() const { return is_8_bit(type) ? DataType::int32 : DataType::float32; }

  /// The product of one field over the axes, such as the input's pixels.
  int64_t volume(int64_t Axis::* field) const {
    int64_t product = 1;
    for (const Axis& axis : axes) product *= axis.*field;
    return product;
  }
  /// The terms in each sum.
  int64_t depth() const { return volume(&Axis::size) * channels / groups; }
  auto operator<=>(const Geometry&) const = default;
};

/// The spatial axes of a Conv's or a Pool's stage.
inline std::vector<Axis> axes_of(const program::Stage& stage, const ir::Window& window,
                                 const ir::Sizes& sizes) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < window.size.size(); ++i) {
    axes.push_back({stage.operands.front().shape[i + 1].evaluate(sizes),
                    stage.epilogue.shape[i + 1].evaluate(sizes), window.size[i], window.stride[i],
                    window.dilation[i], window.before[i].evaluate(sizes)});
  }
  return axes;
}

}  // namespace stoker::cpu
