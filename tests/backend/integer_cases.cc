// Products of 8-bit operands. Scales are powers of two and biases lie on their grid, so every order
// of the arithmetic gives the same codes, which must match exactly.

#include <cmath>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

Network& network_of(Value x) { return static_cast<Network&>(x.builder()); }

Value codes(Network& net, Shape shape, DataType type) {
  return net.integers(std::move(shape), type, type == int8 ? -128 : 0, type == int8 ? 127 : 255);
}

/// Whole numbers from -127 to 127.
Value whole(Network& net, Extents shape, DataType type) {
  const Value rounded = map(Function::round, {net.weights(std::move(shape), 48)});
  return cast(clip(rounded, -127, 127), type);
}

/// For each channel, 1/2 or 1 times a power of two that brings sums of `depth` terms into range.
Value channel_scales(Network& net, int64_t channels, int64_t depth) {
  std::vector<double> scales(channels, std::exp2(-std::round(std::log2(64 * std::sqrt(depth)))));
  for (int64_t i = 0; i < channels; i += 3) scales[i] /= 2;
  return constant(net, ir::Literal::from_floats(float32, {channels}, scales));
}

Value convolved(Value x, Value weights, const Square& square) {
  const int axes = x.rank() - 2;
  const ir::Conv op{square.window(axes), square.groups, Extents(axes, square.spread)};
  return x.builder().add(op, {x, weights});
}

Extents filter_shape(Value x, int64_t channels, const Square& square) {
  Extents shape(x.rank(), square.size);
  shape.front() = channels;
  shape.back() = x.dim(-1).value() / square.groups;
  return shape;
}

Value sums(Value x, int64_t channels, const Square& square = {}) {
  return convolved(x, whole(network_of(x), filter_shape(x, channels, square), int8), square);
}

Value scaled(Value sums, int64_t depth) {
  Network& net = network_of(sums);
  const int64_t channels = sums.dim(-1).value();
  return cast(sums, float32) * channel_scales(net, channels, depth) +
         whole(net, {channels}, float32) / 4;
}

Value to_codes(Value x, DataType type) { return cast(map(Function::round, {x}), type); }

Value layer(Value x, int64_t channels, const Square& square = {}) {
  return scaled(sums(x, channels, square), x.dim(-1).value() * square.size * square.size);
}

/// Puts an input between steps, where the back end chooses its layout.
Value staged(Value x) { return pool(Combine::max, x, {.size = 2, .before = 1}); }

Case convolution(const std::string& name, const Shape& shape, DataType type, int64_t channels,
                 const Square& square) {
  return {"int8_conv_" + name, [=](Network& net) -> Outputs {
            return {to_codes(layer(staged(codes(net, shape, type)), channels, square), type)};
          }};
}

Case product(int64_t m, int64_t k, int64_t n, DataType type) {
  return {"int8_matmul_" + std::to_string(m) + "x" + std::to_string(k) + "x" + std::to_string(n),
          [=](Network& net) -> Outputs {
            const Value y = matmul(codes(net, {m, k}, type), whole(net, {k, n}, int8));
            return {y, to_codes(scaled(y, k), int8)};
          }};
}

Outputs bottlenecks(Network& net) {
  const auto activated = [](Value y) { return to_codes(relu(y), uint8); };
  const auto narrowed = [&](Value x, int64_t stride) {
    return activated(layer(activated(layer(x, 64)), 64, {.size = 3, .stride = stride}));
  };
  const Value x = staged(codes(net, {3, 18, 14, 128}, uint8));
  const Value halved =
      activated(scaled(sums(x, 256, {.stride = 2}) + sums(narrowed(x, 2), 256), 256));
  const Value y = activated(layer(narrowed(halved, 1), 256) + cast(halved, float32) * 0.5);
  return {y, mean(relu(layer(y, 128)), {1, 2})};
}

/// As an exporter writes it: floats that are dequantised, with zero points on both sides.
Value exported(Value x, double zero, int64_t channels, const Square& square, double weight_zero) {
  Network& net = network_of(x);
  const Value weights = whole(net, filter_shape(x, channels, square), float32) - weight_zero;
  const Value y = convolved(cast(cast(x, int32) - zero, float32) / 16, weights / 64, square);
  return cast(clip(map(Function::round, {y / 4}) + 99, 0, 255), uint8);
}

}  // namespace

Cases integer_cases() {
  return {
      product(200, 256, 192, uint8),
      product(1, 512, 1000, int8),
      product(53, 147, 85, int8),
      product(17, 4096, 64, uint8),
      convolution("1x1", {2, 19, 15, 64}, uint8, 256, {}),
      convolution("1x1_strided", {2, 14, 14, 256}, int8, 128, {.stride = 2}),
      convolution("3x3", {2, 20, 28, 64}, uint8, 64, {.size = 3}),
      convolution("3x3_wide", {3, 14, 14, 128}, int8, 128, {.size = 3}),
      convolution("3x3_strided", {2, 15, 17, 128}, uint8, 64, {.size = 3, .stride = 2}),
      convolution("3x3_narrow", {1, 12, 12, 32}, int8, 16, {.size = 3, .dilation = 2}),
      convolution("3x3_deep", {1, 7, 7, 512}, uint8, 64, {.size = 3}),
      convolution("odd_channels", {2, 9, 11, 21}, int8, 37, {.size = 3}),
      convolution("three_channels", {2, 16, 16, 3}, uint8, 32, {.size = 5, .stride = 2}),
      convolution("grouped", {1, 9, 9, 64}, uint8, 32, {.size = 3, .groups = 2}),
      convolution("depthwise", {1, 9, 9, 32}, int8, 32, {.size = 3, .groups = 32}),
      convolution("transposed", {1, 6, 7, 32}, uint8, 16, {.size = 3, .spread = 2}),
      convolution("3d", {1, 4, 5, 6, 32}, int8, 16, {.size = 3}),
      {"int8_bottlenecks", bottlenecks},
      {"int8_extremes",
       [](Network& net) -> Outputs {
         const auto filled = [&](double value) {
           return constant(net, *net.literal(broadcast(scalar(net, int8, value), {1041, 32})));
         };
         const Value high = net.repeating({8, 1041}, uint8, {255});
         const Value low = net.repeating({8, 1041}, int8, {-128});
         const Value image = net.repeating({1, 5, 5, 129}, uint8, {255});
         const Value weights = broadcast(scalar(net, int8, 127), {16, 3, 3, 129});
         return {matmul(high, filled(127)), matmul(high, filled(-128)), matmul(low, filled(-128)),
                 convolved(image, constant(net, *net.literal(weights)), {.size = 3})};
       }},
      {"int8_runtime_operands",
       [](Network& net) -> Outputs {
         const Value x = codes(net, {2, 19, 40}, uint8);
         return {matmul(x, codes(net, {40, 24}, int8)), matmul(x, codes(net, {2, 40, 9}, int8)),
                 convolved(x, codes(net, {8, 3, 40}, int8), {.size = 3})};
       }},
      {"int8_zero_points",
       [](Network& net) -> Outputs {
         const Value x = exported(codes(net, {2, 9, 10, 32}, uint8), 131, 48, {.size = 3}, 0);
         return {x, exported(exported(x, 99, 32, {}, 20), 99, 16, {.size = 3, .stride = 2}, -7)};
       }},
      {"int8_open_sizes",
       [](Network& net) -> Outputs {
         const Shape shape = {net.symbol("batch"), net.symbol("height"), net.symbol("width"), 64};
         const Value x = to_codes(layer(codes(net, shape, int8), 64, {.size = 3}), uint8);
         return {exported(x, 3, 32, {.size = 3}, 0)};
       },
       {{2, 14, 14}, {1, 1, 1}, {3, 5, 23}, {0, 4, 4}}},
      {"int8_stem",
       [](Network& net) -> Outputs {
         const Value image = move_axis(net.integers({2, 3, 32, 36}, float32, -1, 1), 1, -1);
         // The sums may be stored in BF16 before the pool, so they must be small whole numbers.
         const Value y = convolved(image, clip(whole(net, {64, 7, 7, 3}, float32), -1, 1),
                                   {.size = 7, .stride = 2});
         const Value pooled = pool(Combine::max, relu(y), {.size = 3, .stride = 2});
         return {to_codes(layer(to_codes(pooled * 6.5, uint8), 64), uint8)};
       }},
  };
}

}  // namespace stoker::testing
