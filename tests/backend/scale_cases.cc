// Shapes at which a back end changes its way: long sums with few results, many tiles, and chains
// that it merges.

#include "backend/cases.h"

namespace stoker::testing {
namespace {

Outputs dense_block(Network& net) {
  Value features = relu(conv(net.normal({2, 9, 9, 16}), 40));
  for (int layer = 0; layer < 2; ++layer) {
    const Value scaled = biased(features * net.weights({features.dim(3).value()}));
    features = join({features, conv(relu(conv(relu(scaled), 64)), 32, {.size = 3})}, 3);
  }
  return {features};
}

Outputs wide_gate(Network& net) {
  const Value x = silu(depthwise(conv(net.normal({3, 4, 4, 8}), 1152), {.size = 3}));
  return {conv(x * sigmoid(conv(silu(conv(mean(x, {1, 2}), 48)), 1152)), 16)};
}

Outputs expansions(Network& net) {
  Value x = conv(net.normal({net.symbol("n"), net.symbol("h"), net.symbol("w"), 8}), 16);
  x = conv(silu(depthwise(silu(conv(x, 72)), {.size = 3, .stride = 2})), 40);
  return {relu(depthwise(sigmoid(conv(x, 120)), {.size = 5}))};
}

/// Trained transformers have rows whose mean is far from zero.
Outputs norm_of_shifted_rows(Network& net) {
  const Value x = layer_norm(linear(net.normal({70, 64}), 96) + 8.0);
  return {linear(gelu(linear(x, 128)), 96) + x};
}

}  // namespace

Cases scale_cases() {
  return {
      {"sum_of_everything",
       [](Network& net) -> Outputs { return {mean(net.normal({301, 997}) + 1.0, {0, 1})}; }},
      {"max_of_long_columns",
       [](Network& net) -> Outputs {
         return {reduce(Combine::max, net.normal({20011, 12}), {0})};
       }},
      {"sum_of_open_length",
       [](Network& net) -> Outputs {
         return {reduce(Combine::sum, net.normal({2, net.symbol("n")}) + 1.0, {1})};
       },
       {{100000}, {5}, {0}}},
      {"conv_of_many_tiles",
       [](Network& net) -> Outputs {
         return {conv(relu(conv(net.normal({net.symbol("n"), 21, 23, 8}), 32)), 32, {.size = 3})};
       },
       {{4}, {1}}},
      {"conv_of_nine_groups",
       [](Network& net) -> Outputs {
         return {conv(conv(net.normal({1, 9, 9, 8}), 144), 144, {.size = 3, .groups = 9})};
       }},
      {"transposed_images",
       [](Network& net) -> Outputs {
         return {move_axis(net.normal({2, 19, 9, 11}), 1, -1) * 2.0};
       }},
      {"dense_block", dense_block},
      {"wide_gate", wide_gate},
      {"expansions", expansions, {{2, 37, 30}, {1, 1, 3}}},
      {"norm_of_shifted_rows", norm_of_shifted_rows},
  };
}

}  // namespace stoker::testing
