#include "import/onnx/convolution.h"

namespace stoker::import::onnx {
namespace {

std::string_view auto_pad(const Node& n) {
  return n.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
}

}  // namespace

Window stated_window(const Node& n, Value x, Integers size) {
  const auto rank = std::ssize(size);
  const Integers ones(rank, 1), zeros(2 * rank, 0);
  const Shape pads = ir::to_shape(auto_pad(n) == "VALID" ? zeros : n.integers("pads", zeros));
  if (std::ssize(pads) != 2 * rank) fail("there are {} pads for {} axes", pads.size(), rank);
  Window window{std::move(size),
                n.integers("strides", ones),
                n.integers("dilations", ones),
                {pads.begin(), pads.begin() + rank},
                {pads.begin() + rank, pads.end()}};
  check_window(x, window);
  return window;
}

Integers kernel_size(Value weights) {
  Integers size;
  for (const Dim& extent : extents(weights, 2, weights.rank())) {
    size.push_back(fixed(extent, "the size of a window"));
  }
  return size;
}

bool pads_to_same(const Node& n) { return auto_pad(n).starts_with("SAME"); }

void share_padding(const Node& n, Window& window, int axis, const Dim& total) {
  const Dim half = floor_div(total, 2);
  window.before[axis] = auto_pad(n) == "SAME_UPPER" ? half : total - half;
  window.after[axis] = total - window.before[axis];
}

Window padded_window(const Node& n, Value x, Integers size) {
  Window window = stated_window(n, x, std::move(size));
  if (!pads_to_same(n)) return window;
  for (int i = 0; i < x.rank() - 2; ++i) {
    const Dim& extent = x.dim(i + 2);
    const Dim last_start = (ceil_div(extent, window.stride[i]) - 1) * window.stride[i];
    share_padding(n, window, i, ir::max(last_start + reach(window, i) - extent, 0));
  }
  return window;
}

Value convolution(const Node& n, Value x, Value weights, Value bias) {
  return convolve(x, weights, bias, padded_window(n, x, kernel_size(weights)),
                  n.integer("group", 1));
}

}  // namespace stoker::import::onnx
