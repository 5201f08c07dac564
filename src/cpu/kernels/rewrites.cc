#include "cpu/kernels/rewrites.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/math.h"
#include "cpu/kernels/window.h"
#include "ir/axes.h"

namespace stoker::cpu {
namespace {

using program::Expression;
using program::Stage;

void slice_axis(Expression& expression, size_t axis, int64_t start, int64_t count, int64_t step) {
  const size_t rank = expression.shape.size();
  ir::Slice slice{ir::Shape(rank), expression.shape, std::vector<int64_t>(rank, 1)};
  slice.starts[axis] = start;
  slice.shape[axis] = count;
  slice.steps[axis] = step;
  for (program::Affine* index : expression.indices()) {
    *index = *apply_view(slice, expression.shape, *index);
  }
  expression.shape = std::move(slice.shape);
}

/// The outputs `phase`, `phase` + spread, ... along one spatial axis.
Stage phase_of(Stage stage, size_t axis, int64_t phase, const ir::Sizes& sizes) {
  auto& [window, groups, spreads] = std::get<ir::Conv>(*stage.anchor);
  const int64_t spread = std::exchange(spreads[axis], 1);
  const int64_t dilation = window.dilation[axis];
  const int64_t inputs = stage.operands[0].shape[axis + 1].evaluate(sizes);
  const int64_t outputs = ceil_div(stage.epilogue.shape[axis + 1].evaluate(sizes) - phase, spread);

  // Tap t of the first output lies at origin + t * dilation of the spread input.
  const int64_t origin = phase * window.stride[axis] - window.before[axis].evaluate(sizes);
  int64_t first_tap = 0;
  while (first_tap < window.size[axis] && (origin + first_tap * dilation) % spread != 0)
    ++first_tap;
  const int64_t common = std::gcd(dilation, spread);
  const int64_t taps = ceil_div(window.size[axis] - first_tap, spread / common);

  const int64_t first_input = (origin + first_tap * dilation) / spread;
  const int64_t before = std::max<int64_t>(-first_input, 0);
  const int64_t skipped = std::clamp<int64_t>(first_input, 0, inputs);
  const int64_t span = (outputs - 1) * window.stride[axis] + (taps - 1) * dilation / common + 1;
  const int64_t kept = std::clamp<int64_t>(span - before, 0, inputs - skipped);

  window.size[axis] = taps;
  window.dilation[axis] = dilation / common;
  window.before[axis] = before;
  window.after[axis] = span - before - kept;
  slice_axis(stage.operands[0], axis + 1, skipped, kept, 1);
  slice_axis(stage.operands[1], axis + 1, first_tap, taps, spread / common);
  slice_axis(stage.epilogue, axis + 1, phase, outputs, spread);
  return stage;
}

}  // namespace

Expression features_last(Expression weights) {
  ir::Axes order = ir::all_axes(static_cast<int>(weights.shape.size()));
  std::ranges::rotate(order, order.begin() + 1);
  return transposed(std::move(weights), order);
}

std::optional<Stage> as_product(const Stage& stage, const ir::Sizes& sizes) {
  const ir::Conv& conv = *stage.as<ir::Conv>();
  const std::vector<Axis> axes = axes_of(stage, conv.window, sizes);
  if (conv.groups > 1 || !std::ranges::all_of(axes, &Axis::is_pointwise)) return std::nullopt;
  Expression input = stage.operands[0];
  for (size_t i = 0; i < axes.size(); ++i)
    slice_axis(input, i + 1, 0, axes[i].output, axes[i].stride);
  const ir::Shape matrix = {input.shape.back(), stage.epilogue.shape.back()};
  std::optional<Expression> weights = reshaped(features_last(stage.operands[1]), matrix);
  if (!weights) return std::nullopt;
  return Stage{ir::MatMul{}, {std::move(input), std::move(*weights)}, stage.epilogue};
}

bool is_spread(const Stage& stage) {
  const auto* conv = stage.as<ir::Conv>();
  return conv != nullptr && std::ranges::any_of(conv->spread, [](int64_t s) { return s > 1; });
}

std::vector<Stage> split_phases(const Stage& stage, const ir::Sizes& sizes) {
  const std::vector<int64_t>& spreads = stage.as<ir::Conv>()->spread;
  std::vector<Stage> stages = {stage};
  for (size_t axis = 0; axis < spreads.size(); ++axis) {
    const int64_t phases = std::min(spreads[axis], stage.epilogue.shape[axis + 1].evaluate(sizes));
    std::vector<Stage> finer;
    for (const Stage& coarse : stages) {
      for (int64_t phase = 0; phase < phases; ++phase) {
        finer.push_back(phase_of(coarse, axis, phase, sizes));
      }
    }
    stages = std::move(finer);
  }
  return stages;
}

}  // namespace stoker::cpu
