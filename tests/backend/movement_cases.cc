#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

Value pad(Value x, Shape before, Shape after, double value) {
  return x.builder().add(ir::Pad{std::move(before), std::move(after)}, {x, scalar_like(x, value)});
}

}  // namespace

Cases movement_cases() {
  return {
      {"view_outputs_that_alias",
       [](Network& net) -> Outputs {
         const Value x = net.normal({4, 6});
         const Value y = relu(x);
         return {x, y, y, reshape(y, {24}), net.weights({3, 2})};
       }},
      {"view_transpose",
       [](Network& net) -> Outputs {
         return {transpose(net.normal({2, 35, 9, 70}), {0, 3, 1, 2}),
                 transpose(net.integers({67, 130}, uint8, 0, 255), {1, 0})};
       }},
      {"view_reshape_of_transpose",
       [](Network& net) -> Outputs {
         const Value shuffled = transpose(net.normal({3, 4, 5, 6}), {2, 0, 3, 1});
         return {reshape(shuffled, {9, 40}) + net.normal({40})};
       }},
      {"view_short_inner_axes",
       [](Network& net) -> Outputs {
         const Value scaled = net.normal({2, 70, 8, 3}) * net.normal({2, 1, 8, 1});
         return {scaled, transpose(net.integers({50, 2, 29}, int16, -99, 99), {0, 2, 1}),
                 transpose(net.normal({2, 2, 3, 40, 5}), {2, 3, 0, 4, 1})};
       }},
      {"view_slices",
       [](Network& net) -> Outputs {
         const Value x = net.normal({9, 50});
         return {slice(slice(x, 1, 48, 16, -3), 0, 1, 4, 2),
                 slice(x, 1, 1, 49) - slice(x, 1, 0, 49)};
       }},
      {"view_open",
       [](Network& net) -> Outputs {
         const Dim n = net.symbol("n");
         const Dim m = net.symbol("m");
         const Value x = transpose(net.normal({n, 3, m}), {2, 1, 0});
         return {reshape(slice(x, 1, 2, 3, -1), {m * 3 * n}),
                 broadcast(slice(x, 1, 0, 1), {m, 4, n})};
       },
       {{8, 16}, {1, 1}, {37, 5}, {0, 4}}},
      {"concat_each_axis",
       [](Network& net) -> Outputs {
         const Value x = net.normal({3, 5, 7});
         const Value y = relu(x);
         return {join({x, y}, 0), join({y, net.weights({3, 2, 7}), y}, 1) * 2,
                 join({join({x, x * 3}, 2), net.normal({3, 5, 1})}, 2)};
       }},
      {"concat_open",
       [](Network& net) -> Outputs {
         const Value past = net.normal({2, net.symbol("past"), 24});
         const Value next = linear(net.normal({2, net.symbol("next"), 16}), 24);
         const Value all = join({past, next}, 1);
         return {all, linear(all, 8)};
       },
       {{12, 1}, {0, 7}, {33, 0}}},
      {"pad",
       [](Network& net) -> Outputs {
         return {pad(relu(net.normal({2, 5, 19})), {0, 2, 1}, {1, 0, 3}, -1.5) * 2,
                 pad(net.integers({11}, int64, -5, 5), {3}, {0}, 7)};
       }},
      {"gather_embeddings",
       [](Network& net) -> Outputs {
         const Value words = gather(net.weights({100, 48}), net.integers({2, 9}, int64, 0, 99), 0);
         return {layer_norm(words + net.weights({9, 48}))};
       }},
      {"gather_inner_axes",
       [](Network& net) -> Outputs {
         const Value x = relu(net.normal({4, 11, 13}));
         const Value places =
             gather(net.integers({20}, int64, -11, 10), net.integers({6}, int32, 0, 19), 0);
         return {gather(x, net.integers({3, 7}, int32, -13, 12), 2), gather(x, places, 1),
                 gather(x, net.integers({}, int64, -4, 3), 0)};
       }},
      {.name = "gather_bad_index",
       .build = [](Network& net) -> Outputs {
         const Value places = net.repeating({5}, int64, {1, 10, -11, 0x1p40, 2});
         return {gather(net.normal({10, 8}), places, 0)};
       },
       .error = "index"},
      {"empty_tensors",
       [](Network& net) -> Outputs {
         const Value none = net.normal({0, 8});
         return {relu(none), linear(none, 4), join({none, net.normal({2, 8})}, 0),
                 reduce(Combine::sum, none, {0}), softmax(none, 1)};
       }},
  };
}

}  // namespace stoker::testing
