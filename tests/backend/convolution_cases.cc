#include <limits>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

/// Between steps, a back end chooses an image's type and layout, and may pick faster kernels than
/// it can for the caller's memory. This puts an input there.
Value staged(Value x) { return pool(Combine::sum, x, {.size = 2, .before = 1}) * 0.5; }

Case layer(std::string name, const Shape& shape, int64_t channels, const Square& square) {
  return {std::move(name), [=](Network& net) -> Outputs {
            return {relu(conv(staged(net.normal(shape)), channels, square))};
          }};
}

Value channels_last(Value x) { return move_axis(x, 1, -1); }
Value channels_first(Value x) { return move_axis(x, -1, 1); }

Value upsample(Value x) {
  const Shape& s = x.shape();
  const Value spaced = reshape(x, {s[0], s[1], 1, s[2], 1, s[3]});
  return reshape(broadcast(spaced, {s[0], s[1], 2, s[2], 2, s[3]}),
                 {s[0], s[1] * 2, s[2] * 2, s[3]});
}

Value gate(Value x, int64_t hidden) {
  return sigmoid(conv(silu(conv(mean(x, {1, 2}), hidden)), x.dim(3).value()));
}

Outputs stem(Network& net) {
  const Value image = channels_last(net.normal({2, 3, 32, 36}));
  const Value features = relu(conv(image, 64, {.size = 7, .stride = 2}));
  return {channels_first(pool(Combine::max, features, {.size = 3, .stride = 2}))};
}

Outputs bottlenecks(Network& net) {
  const auto branch = [](Value x, int64_t stride) {
    return conv(relu(conv(relu(conv(x, 32)), 32, {.size = 3, .stride = stride})), 128);
  };
  const Value x = staged(net.normal({2, 14, 14, 64}));
  const Value halved = relu(branch(x, 2) + conv(x, 128, {.stride = 2}));
  const Value y = relu(branch(halved, 1) + halved);
  return {linear(reshape(mean(y, {1, 2}), {2, 128}), 10), y};
}

Outputs inverted_residual(Network& net) {
  const Value x = conv(net.normal({2, 14, 14, 16}), 24);
  const Value wide = silu(depthwise(silu(conv(x, 96)), {.size = 5}));
  const Value y = conv(wide * gate(wide, 6), 24) + x;
  return {conv(clip(depthwise(clip(conv(y, 144), 0, 6), {.size = 3, .stride = 2}), 0, 6), 32)};
}

Outputs split_and_merge(Network& net) {
  const Value fine = silu(conv(net.normal({1, 16, 12, 16}), 32, {.size = 3}));
  const Value both = silu(conv(fine, 64, {.size = 3, .stride = 2}));
  const Value half = slice(both, 3, 32, 32);
  const Value deep = half + silu(conv(half, 32, {.size = 3}));
  const Value coarse = silu(conv(join({slice(both, 3, 0, 32), half, deep}, 3), 32));
  const Value pooled = join({coarse, pool(Combine::max, coarse, {.size = 5})}, 3);
  const Value head = conv(join({upsample(pooled), fine}, 3), 85);
  return {sigmoid(reshape(channels_first(head), {1, 85, 192}))};
}

Outputs open_image(Network& net) {
  const Dim batch = net.symbol("batch");
  const Dim height = net.symbol("height");
  const Dim width = net.symbol("width");
  const Value image = channels_last(net.normal({batch, 3, height, width}));
  const Value x = silu(conv(image, 16, {.size = 3, .stride = 2}));
  const Value y = x + conv(relu(depthwise(conv(x, 32, {.size = 3}), {.size = 3})), 16);
  return {channels_first(pool(Combine::max, y, {.size = 3, .stride = 2})), mean(y, {1, 2})};
}

}  // namespace

Cases convolution_cases() {
  return {
      layer("conv_1x1", {2, 13, 11, 128}, 64, {}),
      layer("conv_1x1_strided", {2, 13, 14, 24}, 40, {.stride = 2}),
      layer("conv_3x3", {1, 14, 14, 64}, 64, {.size = 3}),
      layer("conv_3x3_deep", {2, 5, 4, 256}, 128, {.size = 3}),
      layer("conv_3x3_wide", {2, 5, 150, 16}, 16, {.size = 3}),
      layer("conv_3x3_strided", {3, 17, 18, 32}, 24, {.size = 3, .stride = 2}),
      layer("conv_3x3_dilated", {1, 15, 12, 24}, 32, {.size = 3, .dilation = 2}),
      layer("conv_uneven_pads", {2, 12, 12, 16}, 32, {.size = 3, .stride = 2, .before = 0}),
      layer("conv_pads_past_window", {1, 6, 5, 16}, 16, {.size = 2, .before = 3, .after = 2}),
      layer("conv_odd_channels", {2, 9, 10, 5}, 7, {.size = 5, .before = 0, .after = 0}),
      layer("conv_groups", {2, 9, 9, 64}, 32, {.size = 3, .groups = 4}),
      layer("conv_depth_multiplier", {1, 9, 9, 6}, 12, {.size = 3, .groups = 6}),
      layer("conv_depthwise_3x3", {2, 15, 17, 32}, 32, {.size = 3, .groups = 32}),
      layer("conv_depthwise_5x5_strided", {2, 15, 14, 20}, 20,
            {.size = 5, .stride = 2, .groups = 20}),
      layer("conv_transposed", {2, 7, 6, 32}, 16,
            {.size = 4, .spread = 2, .before = 2, .after = 2}),
      layer("conv_transposed_groups", {1, 5, 6, 8}, 12,
            {.size = 3, .groups = 2, .spread = 3, .before = 1, .after = 4}),
      layer("conv_1d", {2, 101, 24}, 32, {.size = 5, .stride = 2}),
      layer("conv_3d", {1, 5, 8, 7, 16}, 16, {.size = 3}),
      layer("conv_3d_strided", {2, 7, 9, 10, 72}, 40, {.size = 3, .stride = 2}),
      layer("conv_3d_few_channels", {2, 7, 9, 10, 3}, 16, {.size = 3, .stride = 2}),
      layer("conv_3d_planes", {3, 4, 14, 13, 64}, 64, {.size = 3, .before = 0, .after = 2}),
      layer("conv_depthwise_7x7", {2, 19, 15, 34}, 34, {.size = 7, .groups = 34}),
      {"conv_depthwise_normed",
       [](Network& net) -> Outputs {
         const Value x = staged(net.normal({2, 9, 15, 96}));
         return {x + conv(layer_norm(depthwise(x, {.size = 7})), 96),
                 conv(layer_norm(depthwise(x, {.size = 3, .stride = 2})), 32)};
       }},
      {"conv_wide_gates",
       [](Network& net) -> Outputs {
         return {gate(net.normal({2, 3, 3, 960}), 240), gate(net.normal({1, 17, 16, 144}), 36),
                 gate(net.normal({3, 2, 5, 522}), 7)};
       }},
      {"conv_enlarged",
       [](Network& net) -> Outputs {
         const Value small = relu(conv(net.normal({2, 5, 3, 16}), 24));
         const Value large = gather(gather(small, iota(net, 10) / 2, 1), iota(net, 9) / 3, 2);
         return {conv(large, 8, {.size = 3}), small};
       }},
      {"conv_patches",
       [](Network& net) -> Outputs {
         const Square patch{.size = 16, .stride = 16, .before = 0, .after = 0};
         const Value tokens = conv(channels_last(net.normal({2, 3, 48, 64})), 96, patch);
         const Value first = broadcast(net.weights({96}), {2, 1, 96});
         return {join({first, reshape(tokens, {2, 12, 96})}, 1) + net.weights({13, 96})};
       }},
      {"conv_runtime_weights",
       [](Network& net) -> Outputs {
         const ir::Conv op{{{1, 3}, {2, 1}, {1, 2}, {0, 2}, {1, 1}}, 1, {1, 1}};
         const Value x = channels_last(net.normal({2, 16, 9, 10}));
         return {net.add(op, {x, channels_last(net.normal({8, 16, 1, 3}))})};
       }},
      {"conv_float64",
       [](Network& net) -> Outputs {
         const Square square{.size = 3, .stride = 2, .groups = 2, .spread = 3};
         return {conv(net.normal({2, 5, 4, 4}, DataType::float64), 6, square)};
       }},
      {"conv_keeps_nan",
       [](Network& net) -> Outputs {
         std::vector<double> pixels(size_t{16} * 7, 0.5);
         pixels[3] = std::numeric_limits<double>::quiet_NaN();
         const Value x = net.repeating({1, 6, 6, 16}, DataType::float32, pixels);
         return {relu(conv(x, 16)), clip(conv(x, 16), 0, 6)};
       }},
      {"conv_stem", stem},
      {"conv_stem_open",
       [](Network& net) -> Outputs {
         const Value image = net.normal({2, net.symbol("height"), net.symbol("width"), 3});
         const Value deep = conv(image, 72, {.size = 7, .stride = 2});
         const Value shallow = silu(conv(image, 24, {.size = 3, .stride = 2}));
         return {pool(Combine::max, deep, {.size = 3, .stride = 2}),
                 pool(Combine::max, shallow, {.size = 2, .stride = 2, .before = 0, .after = 1})};
       },
       {{45, 150}, {1, 1}, {70, 9}}},
      {"conv_bottlenecks", bottlenecks},
      {"conv_bottleneck_chain",
       [](Network& net) -> Outputs {
         const Value image = net.normal({net.symbol("batch"), 13, 12, 16});
         Value x = relu(conv(image, 256) + conv(relu(conv(image, 64, {.size = 3})), 256));
         for (const int64_t narrow : {64, 128, 96}) {
           x = relu(x + conv(relu(conv(relu(conv(x, narrow)), narrow, {.size = 3})), 256));
         }
         return {x};
       },
       {{5}, {1}, {0}}},
      {"conv_inverted_residual", inverted_residual},
      {"conv_split_and_merge", split_and_merge},
      {"conv_open_image",
       open_image,
       {{1, 32, 32}, {2, 11, 45}, {1, 1, 1}, {0, 8, 8}, {1, 61, 40}}},
  };
}

}  // namespace stoker::testing
