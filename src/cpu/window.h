#pragma once

#include "program/program.h"

namespace stoker::cpu {

/// One axis of a sliding window at known sizes.
struct Axis {
  int64_t input, output, size, stride, dilation, before;

  /// Where an output's first tap lies, which may be in the padding.
  int64_t origin(int64_t position) const { return position * stride - before; }
  /// How much of the padded input the windows cover.
  int64_t span() const { return (output - 1) * stride + (size - 1) * dilation + 1; }
  auto operator<=>(const Axis&) const = default;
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
