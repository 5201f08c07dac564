#include <algorithm>

#include "import/indexing.h"
#include "import/onnx/convolution.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Value conv_transpose(const Node& n) {
  const Value x = n[0];
  Window window = stated_window(n, x, kernel_size(n[1]));
  const int rank = x.rank() - 2;
  const Integers extra = n.integers("output_padding", Integers(rank, 0));
  const Integers wanted = n.integers("output_shape");
  if (extra.size() != rank || (!wanted.empty() && wanted.size() < rank)) {
    fail("output_padding and output_shape need an entry for each of {} spatial axes", rank);
  }
  for (int i = 0; i < rank; ++i) {
    const Dim scaled = x.dim(i + 2) * window.stride[i];
    const Dim full = scaled - window.stride[i] + reach(window, i) + extra[i];
    if (pads_to_same(n) || !wanted.empty()) {
      const Dim excess = full - (wanted.empty() ? scaled : Dim(wanted[wanted.size() - rank + i]));
      share_padding(n, window, i, ir::max(excess, 0));
      if (!wanted.empty()) window.after[i] = excess - window.before[i];
    }
    window.after[i] = window.after[i] - extra[i];
  }
  return deconvolve(x, n[1], n.optional(2), window, n.integer("group", 1));
}

Variables causal_conv_with_state(const Node& n) {
  const Value x = n.ranked(0, 3);
  const Window window{kernel_size(n[1]), {1}, {n.integer("dilation", 1)}, {0}, {0}};
  check_window(x, window);
  const int64_t history = reach(window, 0) - 1;
  const Value all = n.optional(3) ? join({n[3], x}, 2) : pad_axis(x, 2, history, 0, 0.0);
  const int64_t channels = fixed(x.dim(1), "the channel count");
  const Value y = x.dim(2) == 0 ? x : convolve(all, n[1], n.optional(2), window, channels);
  const bool is_plain = n.choice("activation", {"none", "silu", "swish"}) == "none";
  return {is_plain ? y : apply(Function::silu, y), slice(all, 2, x.dim(2), history)};
}

Window stated_pool(const Node& n) { return padded_window(n, n[0], n.integers("kernel_shape")); }

Window whole_pool(const Node& n) {
  const bool ceils = n.flag("ceil_mode") && !pads_to_same(n);
  return ceils ? with_partial_windows(n[0], stated_pool(n)) : stated_pool(n);
}

/// [N, C, spatial...] to [N, C, windows..., element of the window].
Value windows_of(Value x, const Window& window, const Shape& result, double fill) {
  const int rank = x.rank();
  for (int i = 0; i < rank - 2; ++i) {
    const Value starts = iota(x.builder(), result[i + 2]) * Dim(window.stride[i]);
    const Value taps = iota(x.builder(), window.size[i]) * Dim(window.dilation[i]);
    x = pad_axis(x, i + 2, window.before[i], window.after[i], fill);
    x = move_axis(gather(x, unsqueeze(starts, 1) + taps, i + 2), i + 3, -1);
  }
  return merge(x, rank, x.rank());
}

/// Where in `x` the maximum of each window is first found, as a flat index.
Value max_positions(Value x, const Shape& result, const Window& window, bool column_major) {
  Value positions = reshape(iota(x.builder(), count_of(x)), x.shape());
  if (column_major) {
    Axes order = axis_range(0, x.rank());
    std::reverse(order.begin() + 2, order.end());
    positions = transpose(reshape(positions, transpose(x, order).shape()), order);
  }
  const Value candidates = windows_of(positions, window, result, -1);
  // As a float, no integer ties with the padding.
  const Value values = windows_of(is_float(x.element()) ? x : cast(x, DataType::float64), window,
                                  result, -kInfinity);
  const Value first = arg_reduce(Combine::max, values, x.rank());
  return maximum(squeeze(take_along(candidates, first, x.rank()), -1), 0.0);
}

Variables max_pool(const Node& n) {
  const Value y = pool(Combine::max, n[0], whole_pool(n));
  if (!n.wants(1)) return {y};
  return {y, max_positions(n[0], y.shape(), whole_pool(n), n.flag("storage_order"))};
}

Value average(const Node& n) {
  const Window stated = stated_pool(n);
  return average_pool(n[0], whole_pool(n), n.flag("count_include_pad") ? &stated : nullptr);
}

/// The norm of order "p", given how to sum.
template <class Sum>
Value lp_norm(const Node& n, Sum summed) {
  const auto p = static_cast<double>(n.integer("p", 2));
  const Value powers = apply(Function::pow, apply(Function::abs, n[0]), p);
  return apply(Function::pow, summed(powers), 1 / p);
}

Value lp_pool(const Node& n) {
  return lp_norm(n, [&](Value powers) { return pool(Combine::sum, powers, whole_pool(n)); });
}

Axes spatial_axes(const Node& n) { return axis_range(2, n.at_least(0, 2).rank()); }

Value global_lp_pool(const Node& n) {
  return lp_norm(n, [&](Value powers) { return sum(powers, spatial_axes(n)); });
}

constexpr Operator kOperators[] = {
    {"AveragePool", average, kWiden},
    {"CausalConvWithState", causal_conv_with_state, kWiden},
    {"Conv", [](const Node& n) { return convolution(n, n[0], n[1], n.optional(2)); }},
    {"ConvTranspose", conv_transpose},
    {"GlobalAveragePool", [](const Node& n) { return mean(n[0], spatial_axes(n)); }, kWiden},
    {"GlobalLpPool", global_lp_pool, kWiden},
    {"GlobalMaxPool", [](const Node& n) { return reduce(Combine::max, n[0], spatial_axes(n)); }},
    {"LpPool", lp_pool, kWiden},
    {"MaxPool", max_pool},
};

}  // namespace

constexpr Family kConvolutions{"Convolution and pooling", kOperators};

}  // namespace stoker::import::onnx
