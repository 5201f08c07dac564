#include "import/windows.h"

#include <algorithm>

#include "base/error.h"
#include "import/sizes.h"

namespace stoker::import {
namespace {

constexpr int64_t kMaxWindow = int64_t{1} << 30;

int spatial_rank(const Window& window) { return static_cast<int>(window.size.size()); }

// Back ends have their fast kernels for two spatial axes, so a line becomes an image of height 1.

Value to_channels_last(Value x) { return move_axis(x.rank() == 3 ? unsqueeze(x, 2) : x, 1, -1); }

Value to_channels_first(Value y, int rank) {
  const Value image = move_axis(y, -1, 1);
  return rank == 3 ? squeeze(image, 2) : image;
}

template <class T>
std::vector<T> with_height(const std::vector<T>& entries, const std::type_identity_t<T>& height) {
  return entries.size() == 1 ? std::vector<T>{height, entries[0]} : entries;
}

Window with_height(const Window& window) {
  return {with_height(window.size, 1), with_height(window.stride, 1),
          with_height(window.dilation, 1), with_height(window.before, 0),
          with_height(window.after, 0)};
}

/// Knowing that no axis is empty also keeps the expressions for later sizes simple.
void require_room(Value x, const Window& window) {
  for (int i = 0; i < spatial_rank(window); ++i) {
    require_at_most(x, reach(window, i) - window.before[i] - window.after[i], x.dim(i + 2),
                    "the padded input must be as large as the window");
  }
}

Value run_conv(Value x, Value weights, Value bias, const ir::Conv& conv) {
  Value y =
      x.builder().add(ir::Conv{with_height(conv.window), conv.groups, with_height(conv.spread, 1)},
                      {to_channels_last(x), to_channels_last(weights)});
  if (bias) y = y + reshape(bias, {y.dim(-1)});
  return to_channels_first(y, x.rank());
}

void check_weights(Value x, Value weights, const Window& window, int64_t groups) {
  check_window(x, window);
  if (weights.rank() != x.rank()) {
    fail("the input has {} axes but the weights have {}", x.rank(), weights.rank());
  }
  if (groups < 1) fail("there are {} groups, and there must be at least 1", groups);
}

/// [C, O / groups, window...] to the weights of the convolution that does the same.
Value mirrored(Value weights, int64_t groups) {
  const Dim inputs = floor_div(weights.dim(0), groups);
  Value result = merge(move_axis(regroup(weights, 0, 1, {groups, inputs}), 1, 2), 0, 2);
  for (int axis = 2; axis < result.rank(); ++axis) result = flip(result, axis);
  return result;
}

}  // namespace

void check_window(Value x, const Window& window) {
  if (x.rank() < 3) fail("the input has {} axes, but needs batch, channels and more", x.rank());
  for (const size_t count : {window.size.size(), window.stride.size(), window.dilation.size(),
                             window.before.size(), window.after.size()}) {
    if (count != x.rank() - 2) {
      fail("the window has {} axes but the input has {} spatial ones", count, x.rank() - 2);
    }
  }
  for (const auto* entries : {&window.size, &window.stride, &window.dilation}) {
    for (const int64_t entry : *entries) {
      if (entry < 1 || entry > kMaxWindow) {
        fail("a window's size, stride or dilation is {}, but must be from 1 to 2^30", entry);
      }
    }
  }
}

int64_t reach(const Window& window, int axis) {
  return (window.size[axis] - 1) * window.dilation[axis] + 1;
}

Value convolve(Value x, Value weights, Value bias, Window window, int64_t groups) {
  check_weights(x, weights, window, groups);
  require_room(x, window);
  std::vector<int64_t> dense(window.size.size(), 1);
  return run_conv(x, weights, bias, {std::move(window), groups, std::move(dense)});
}

Value deconvolve(Value x, Value weights, Value bias, const Window& window, int64_t groups) {
  check_weights(x, weights, window, groups);
  ir::Conv conv{window, groups, window.stride};
  Shape cut_before, cut_after;
  for (int i = 0; i < spatial_rank(window); ++i) {
    const Dim full = reach(window, i) - 1;
    conv.window.stride[i] = 1;
    conv.window.before[i] = ir::max(full - window.before[i], 0);
    conv.window.after[i] = ir::max(full - window.after[i], 0);
    cut_before.push_back(ir::max(window.before[i] - full, 0));
    cut_after.push_back(ir::max(window.after[i] - full, 0));
  }
  Value y = run_conv(x, mirrored(weights, groups), bias, conv);
  for (int i = 0; i < spatial_rank(window); ++i) {
    y = slice(y, i + 2, cut_before[i], y.dim(i + 2) - cut_before[i] - cut_after[i]);
  }
  return y;
}

Window with_partial_windows(Value x, Window window) {
  check_window(x, window);
  for (int i = 0; i < spatial_rank(window); ++i) {
    const int64_t stride = window.stride[i];
    Dim after = ir::min(window.after[i] + (stride - 1), reach(window, i) - 1);
    const Dim slack = x.dim(i + 2) + window.before[i] + after - reach(window, i);
    if (slack.is_constant() && slack.value() > 0) after = after - slack.value() % stride;
    window.after[i] = ir::max(after, 0);
  }
  return window;
}

Value pool(Combine combine, Value x, Window window) {
  check_window(x, window);
  require_room(x, window);
  const Value y = x.builder().add(ir::Pool{combine, with_height(window)}, {to_channels_last(x)});
  return to_channels_first(y, x.rank());
}

Value average_pool(Value x, const Window& window, const Window* counted) {
  const Value total = pool(Combine::sum, x, window);
  // A window's count is the product of its counts along each axis.
  Value count = scalar(x.builder(), DataType::int64, 1);
  for (int i = 0; i < spatial_rank(window); ++i) {
    const Dim before = counted != nullptr ? counted->before[i] : 0;
    const Dim after = counted != nullptr ? counted->after[i] : 0;
    if (before == window.before[i] && after.is_at_least(window.after[i])) {
      count = count * Dim(window.size[i]);
      continue;
    }
    const Dim dilation = window.dilation[i];
    const Value start =
        coordinate(total, i + 2) * Dim(window.stride[i]) + (before - window.before[i]);
    const auto taps_below = [&](const Dim& limit) {
      return clamp((-start + (limit + dilation - 1)) / dilation, 0.0, Dim(window.size[i]));
    };
    count = count * (taps_below(before + x.dim(i + 2) + after) - taps_below(0));
  }
  return total * cast(1.0 / cast(count, widen(x).element()), x.element());
}

}  // namespace stoker::import
