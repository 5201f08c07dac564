// Outputs that lie a multiple of the spread apart meet the input under the same taps. Each such
// phase gets channels of its own in an ordinary convolution, and a Gather interleaves the phases.

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "ir/axes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// One spatial axis. Output i is phase (i + skipped) % spread of the ordinary convolution's output
/// (i + skipped) / spread.
struct Phases {
  int64_t spread, taps, before, skipped;

  Phases(int64_t spread, int64_t size, int64_t padding)
      : spread(spread), taps(ceil_div(size, spread)) {
    const int64_t cropped = size - 1 - padding;
    before = taps - 1 - cropped / spread;
    skipped = cropped % spread;
  }
};

bool can_fold(Value y) {
  const auto* op = y.as<Conv>();
  if (op == nullptr || op->groups != 1 || std::ranges::max(op->spread) == 1 ||
      !y.builder().is_constant(y.operand(1))) {
    return false;
  }
  const Window& window = op->window;
  return std::ranges::all_of(all_axes(y.rank() - 2), [&](int axis) {
    const Dim& before = window.before[axis];
    return window.stride[axis] == 1 && window.dilation[axis] == 1 && before.is_constant() &&
           before.value() < window.size[axis] && window.after[axis].is_constant();
  });
}

/// [O, window..., C] as [phases... * O, taps..., C].
Value weights_by_phase(Value weights, const std::vector<Phases>& axes) {
  const int count = static_cast<int>(axes.size());
  Pad filling{Shape(weights.rank(), 0), Shape(weights.rank(), 0)};
  Shape split = {weights.dim(0)};
  Shape joined = {weights.dim(0)};
  Axes order(split.size() + 2 * count + 1);
  for (int axis = 0; axis < count; ++axis) {
    const Phases& it = axes[axis];
    filling.before[axis + 1] = it.taps * it.spread - weights.dim(axis + 1);
    split.insert(split.end(), {it.taps, it.spread});
    joined[0] = joined[0] * it.spread;
    joined.emplace_back(it.taps);
    order[axis] = 2 * axis + 2;
    order[count + 1 + axis] = 2 * axis + 1;
  }
  order.back() = 2 * count + 1;
  split.push_back(weights.dim(-1));
  joined.push_back(weights.dim(-1));

  Builder& builder = weights.builder();
  weights = reshape(builder.add(std::move(filling), {weights, scalar_like(weights, 0)}), split);
  // A later phase meets the input under earlier taps.
  for (int axis = 0; axis < count; ++axis) {
    weights = slice(weights, 2 * axis + 2, axes[axis].spread - 1, axes[axis].spread, -1);
  }
  return constant(builder, *builder.literal(reshape(transpose(weights, order), joined)));
}

/// The spatial extents of `shape` from [N, spatial..., phases... * O].
Value interleave(Value phased, const std::vector<Phases>& axes, const Shape& shape) {
  Builder& builder = phased.builder();
  Value pixel = dim_value(builder, 0);
  Value phase = pixel;
  Dim pixels = 1;
  Dim phases = 1;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    const Value spread = dim_value(builder, axes[axis].spread);
    const Value at = iota(builder, shape[axis + 1]) + dim_value(builder, axes[axis].skipped);
    pixel = unsqueeze(pixel * dim_value(builder, phased.dim(axis + 1)), axis) + at / spread;
    phase = unsqueeze(phase * spread, axis) + map(Function::rem, {at, spread});
    pixels = pixels * phased.dim(axis + 1);
    phases = phases * axes[axis].spread;
  }
  return gather(reshape(phased, {shape.front(), pixels * phases, shape.back()}),
                pixel * dim_value(builder, phases) + phase, 1);
}

Value fold(const Site& site) {
  const Value y = site.value;
  if (!can_fold(y)) return {};
  const Value x = y.operand(0);
  Conv op = *y.as<Conv>();
  std::vector<Phases> axes;
  for (int axis = 0; axis < y.rank() - 2; ++axis) {
    Window& window = op.window;
    const Phases& it = axes.emplace_back(std::exchange(op.spread[axis], 1), window.size[axis],
                                         window.before[axis].value());
    // How far the last output that is needed lies past the one that starts on the last input.
    const int64_t beyond =
        window.before[axis].value() + window.after[axis].value() + 1 - window.size[axis];
    const int64_t further = std::max<int64_t>(beyond + it.skipped, 0) / it.spread;
    window.size[axis] = it.taps;
    window.before[axis] = it.before;
    window.after[axis] = std::max<int64_t>(further + it.taps - 1 - it.before, 0);
  }
  const Value phased = y.builder().add(std::move(op), {x, weights_by_phase(y.operand(1), axes)});
  return interleave(phased, axes, y.shape());
}

}  // namespace

Graph fold_spreads(const Graph& graph) { return rewrite(graph, fold); }

}  // namespace stoker::passes
