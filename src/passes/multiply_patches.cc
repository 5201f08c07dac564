#include <algorithm>

#include "ir/axes.h"
#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// With fewer channels than this, a convolution's kernel would mostly multiply padding.
constexpr int64_t kFewChannels = 8;

/// Whether the windows tile the input, up to a remainder.
bool takes_patches(const Conv& op) {
  const auto all = [](const auto& list, int64_t value) {
    return std::ranges::count(list, value) == std::ssize(list);
  };
  const Window& window = op.window;
  return op.groups == 1 && window.stride == window.size && !all(window.size, 1) &&
         all(window.dilation, 1) && all(op.spread, 1) && all(window.before, 0) &&
         all(window.after, 0);
}

/// Whether the channels of `x` lie farther apart in memory than its pixels.
bool is_planar(Value x) {
  const auto* op = x.as<Transpose>();
  return op != nullptr && op->order.back() < op->order[x.rank() - 2];
}

Value multiply(const Site& site) {
  const auto* op = site.value.as<Conv>();
  if (op == nullptr || !takes_patches(*op)) return {};
  Builder& builder = site.value.builder();
  Value x = site.value.operand(0);
  Value weights = site.value.operand(1);
  if (!builder.is_constant(weights) || x.dim(-1).value() >= kFewChannels) return {};

  // A patch's elements are taken in the order in which they are stored, so that reads are dense.
  const bool planar = is_planar(x);
  Shape split = {x.dim(0)};
  Axes order = {0};
  Axes within;
  for (int axis = 1; axis < x.rank() - 1; ++axis) {
    const int64_t size = op->window.size[axis - 1];
    x = slice(x, axis, 0, site.value.dim(axis) * size);
    split.insert(split.end(), {site.value.dim(axis), size});
    order.push_back(2 * axis - 1);
    within.push_back(2 * axis);
  }
  within.insert(planar ? within.begin() : within.end(), static_cast<int>(split.size()));
  split.push_back(x.dim(-1));
  order.insert(order.end(), within.begin(), within.end());
  if (planar) weights = constant(builder, *builder.literal(move_axis(weights, -1, 1)));

  Shape rows = site.value.shape();
  rows.back() = product(pick(split, within));
  return matmul(reshape(transpose(reshape(x, split), order), rows),
                transpose(reshape(weights, {weights.dim(0), rows.back()}), {1, 0}));
}

}  // namespace

Graph multiply_patches(const Graph& graph) { return rewrite(graph, multiply); }

}  // namespace stoker::passes
