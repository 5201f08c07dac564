#include "import/caffe/layer.h"
#include "import/windows.h"

namespace stoker::import::caffe {
namespace {

using Integers = std::vector<int64_t>;

/// A window's `name`, given once, for each of `rank` axes, or as `stem`_h and `stem`_w.
Integers by_axis(const Message& p, const std::string& name, const std::string& stem, int rank,
                 int64_t otherwise) {
  if (p.has(stem + "_h") || p.has(stem + "_w")) {
    return {p.integer(stem + "_h", otherwise), p.integer(stem + "_w", otherwise)};
  }
  const Integers given = p.integers(name);
  return given.size() > 1 ? given : Integers(rank, given.empty() ? otherwise : given[0]);
}

Window window_of(const Message& p, Value x) {
  const int rank = x.rank() - 2;
  const Shape pads = ir::to_shape(by_axis(p, "pad", "pad", rank, 0));
  Window window{by_axis(p, "kernel_size", "kernel", rank, 0),
                by_axis(p, "stride", "stride", rank, 1),
                by_axis(p, "dilation", "dilation", rank, 1), pads, pads};
  check_window(x, window);
  return window;
}

Value bias_of(const Layer& l, const Message& p) {
  return p.flag("bias_term", true) ? l.blob(1, {p.integer("num_output")}) : Value();
}

template <bool kTransposed>
Values convolution(const Layer& l) {
  const Message& p = l.message["convolution_param"];
  if (p.integer("axis", 1) != 1) fail("its channels must be axis 1");
  Values tops;
  for (size_t i = 0; i < l.bottoms.size(); ++i) {
    const Value x = l.bottom(i, 3);
    const Window window = window_of(p, x);
    const int64_t groups = p.integer("group", 1);
    const Dim outputs = p.integer("num_output");
    const Shape channels = kTransposed ? Shape{x.dim(1), floor_div(outputs, groups)}
                                       : Shape{outputs, floor_div(x.dim(1), groups)};
    const Value weights = l.blob(0, joined(channels, ir::to_shape(window.size)));
    tops.push_back(kTransposed ? deconvolve(x, weights, bias_of(l, p), window, groups)
                               : convolve(x, weights, bias_of(l, p), window, groups));
  }
  return tops;
}

Values pooling(const Layer& l) {
  const Message& p = l.message["pooling_param"];
  const Value x = l.bottom(0, 4);
  const bool averages = p.choice("pool", {"MAX", "AVE"}, "MAX") == "AVE";
  if (p.flag("global_pooling"))
    return {averages ? mean(x, {2, 3}) : reduce(Combine::max, x, {2, 3})};
  const Window stated = window_of(p, x);
  const bool ceils =
      p.choice("round_mode", {"CEIL", "FLOOR"}, "CEIL") == "CEIL" && p.flag("ceil_mode", true);
  const Window window = ceils ? with_partial_windows(x, stated) : stated;
  return {averages ? average_pool(x, window, &stated) : pool(Combine::max, x, window)};
}

Values inner_product(const Layer& l) {
  const Message& p = l.message["inner_product_param"];
  const Value x = merge(l.x(), l.axis(p), l.x().rank());
  const Dim outputs = p.integer("num_output");
  const Value y = matmul(x, p.flag("transpose") ? l.blob(0, {x.dim(-1), outputs})
                                                : swap_last(l.blob(0, {outputs, x.dim(-1)})));
  const Value bias = bias_of(l, p);
  return {bias ? y + bias : y};
}

Values embed(const Layer& l) {
  const Message& p = l.message["embed_param"];
  const Value y =
      gather(l.blob(0, {p.integer("input_dim"), p.integer("num_output")}), as_index(l.x()), 0);
  const Value bias = bias_of(l, p);
  return {bias ? y + bias : y};
}

/// A blob with an entry for each channel or, if `shared`, one for all.
Value by_channel(const Layer& l, size_t index, bool shared = false) {
  const Value x = l.bottom(0, 2);
  return along(l.blob(index, {shared ? 1 : x.dim(1)}), 1, x.rank());
}

Values prelu(const Layer& l) {
  return {leaky_relu(l.x(), by_channel(l, 0, l.message["prelu_param"].flag("channel_shared")))};
}

/// The blobs are running sums, and the third is their weight.
Values batch_norm(const Layer& l) {
  const Message& p = l.message["batch_norm_param"];
  const Value x = l.bottom(0, 2), weight = l.blob(2, {});
  const Value factor = replace(1.0 / weight, equal(weight, 0.0), 0.0);
  Value center = by_channel(l, 0) * factor, variance = by_channel(l, 1) * factor;
  if (!p.flag("use_global_stats", true)) {
    Axes others = axis_range(0, x.rank());
    std::erase(others, 1);
    center = mean(x, others);
    variance = mean((x - center) * (x - center), others);
  }
  const Value gain = apply(Function::rsqrt, variance + p.real("eps", 1e-5));
  return {x * gain + -center * gain};
}

/// The shape of what a Scale or Bias applies, which lines up with the bottom's from "axis" on.
Shape operand_shape(const Layer& l, const Message& p) {
  if (l.bottoms.size() > 1) return l.bottom(1).shape();
  const int64_t count = p.integer("num_axes", 1);
  return extents(l.x(), l.axis(p),
                 count < 0 ? l.x().rank() : checked_axis(l.axis(p) + count, l.x().rank() + 1));
}

Value aligned(const Layer& l, const Message& p, Value operand) {
  const int rest = operand.rank() > 0 ? l.x().rank() - l.axis(p) - operand.rank() : 0;
  if (rest < 0) fail("its second bottom has too many axes");
  return reshape(operand, joined(operand.shape(), Shape(rest, 1)));
}

Value operand_of(const Layer& l, const Message& p) {
  return aligned(l, p, l.bottoms.size() > 1 ? l.bottom(1) : l.blob(0, operand_shape(l, p)));
}

Values scale(const Layer& l) {
  const Message& p = l.message["scale_param"];
  const Value y = l.x() * operand_of(l, p);
  if (!p.flag("bias_term")) return {y};
  return {y + aligned(l, p, l.blob(l.bottoms.size() > 1 ? 0 : 1, operand_shape(l, p)))};
}

Values normalize(const Layer& l) {
  const Message& p = l.message["norm_param"];
  const Value x = l.bottom(0, 2);
  const Value squares = sum(x * x, axis_range(1, p.flag("across_spatial", true) ? x.rank() : 2));
  return {x * apply(Function::rsqrt, squares + p.real("eps", 1e-10)) *
          by_channel(l, 0, p.flag("channel_shared", true))};
}

constexpr LayerType kTypes[] = {
    {"BatchNorm", batch_norm},
    {"Bias", [](const Layer& l) { return Values{l.x() + operand_of(l, l.message["bias_param"])}; }},
    {"Convolution", convolution<false>},
    {"Deconvolution", convolution<true>},
    {"DepthwiseConvolution", convolution<false>},
    {"Embed", embed},
    {"InnerProduct", inner_product},
    {"Normalize", normalize},
    {"PReLU", prelu},
    {"Pooling", pooling},
    {"Scale", scale},
};

}  // namespace

constexpr std::span<const LayerType> kWeightedLayers = kTypes;

}  // namespace stoker::import::caffe
