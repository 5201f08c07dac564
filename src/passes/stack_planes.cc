#include "passes/rewrite.h"
#include "passes/rewrites.h"

namespace stoker::passes {
namespace {

/// With fewer channels than this, a convolution's kernel would mostly multiply padding.
constexpr int64_t kFewChannels = 8;

/// [N, D, H, W, C] as [N * `count`, H, W, taps * C]: the planes under each window, side by side.
Value planes_under(Value x, const Window& window, const Dim& count) {
  Builder& builder = x.builder();
  const auto number = [&](const Dim& value) { return dim_value(builder, value); };
  const Value wanted = unsqueeze(iota(builder, count), 1) * number(window.stride[0]) +
                       iota(builder, window.size[0]) * number(window.dilation[0]) -
                       number(window.before[0]);
  const Value nearest = map(Function::min, {map(Function::relu, {wanted}), number(x.dim(1) - 1)});
  const Value is_inside =
      reshape(map(Function::equal, {wanted, nearest}), {count, window.size[0], 1, 1, 1});
  const Value planes = select(is_inside, gather(x, nearest, 1), scalar_like(x, 0));
  return reshape(move_axis(planes, 2, 4),
                 {x.dim(0) * count, x.dim(2), x.dim(3), x.dim(4) * window.size[0]});
}

Value stack(const Site& site) {
  const Value y = site.value;
  const auto* op = y.as<Conv>();
  if (op == nullptr || y.rank() != 5 || op->groups != 1 || op->spread[0] != 1 ||
      op->window.size[0] <= op->window.stride[0] || !is_float(y.element())) {
    return {};
  }
  Builder& builder = y.builder();
  const Value x = y.operand(0);
  const Value weights = y.operand(1);
  if (!builder.is_constant(weights) || x.dim(4).value() >= kFewChannels ||
      !builder.proves_at_most(1, x.dim(1))) {
    return {};
  }
  Conv planar = *op;
  const auto drop_first = [](auto&... lists) { (lists.erase(lists.begin()), ...); };
  Window& window = planar.window;
  drop_first(window.size, window.stride, window.dilation, window.before, window.after,
             planar.spread);
  const Value stacked = planes_under(x, op->window, y.dim(1));
  const Value moved = reshape(move_axis(weights, 1, 3),
                              {weights.dim(0), weights.dim(2), weights.dim(3), stacked.dim(3)});
  return reshape(
      builder.add(std::move(planar), {stacked, constant(builder, *builder.literal(moved))}),
      y.shape());
}

}  // namespace

Graph stack_planes(const Graph& graph) { return rewrite(graph, stack); }

}  // namespace stoker::passes
