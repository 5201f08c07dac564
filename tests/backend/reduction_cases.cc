#include <limits>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

Case reduction(std::string name, Combine combine, const Shape& shape, const ir::Axes& axes) {
  return {std::move(name),
          [=](Network& net) -> Outputs { return {reduce(combine, net.normal(shape) + 1, axes)}; }};
}

Value normalize(Value x, ir::Axes axes, bool center) {
  return x.builder().add(ir::Normalize{std::move(axes), 1e-5, center}, {x});
}

}  // namespace

Cases reduction_cases() {
  return {
      reduction("reduce_last_axis", Combine::sum, {37, 301}, {1}),
      reduction("reduce_first_axis", Combine::max, {301, 37}, {0}),
      reduction("reduce_split_axes", Combine::min, {5, 6, 7, 9}, {1, 3}),
      reduction("reduce_everything", Combine::sum, {190, 301}, {0, 1}),
      reduction("reduce_short_axis", Combine::product, {700, 3}, {1}),
      {"reduce_spatial_mean",
       [](Network& net) -> Outputs { return {mean(relu(net.normal({3, 7, 7, 96})), {1, 2})}; }},
      {"reduce_other_types",
       [](Network& net) -> Outputs {
         return {reduce(Combine::sum, net.integers({6, 70}, int64, -1000, 1000), {1}),
                 reduce(Combine::max, net.integers({9, 6}, int8, -128, -1), {0}),
                 reduce(Combine::min, net.integers({40, 3}, boolean, 0, 1), {1}),
                 reduce(Combine::sum, net.normal({6, 70}, float64), {1})};
       }},
      {"reduce_open",
       [](Network& net) -> Outputs {
         const Value x = net.normal({net.symbol("n"), net.symbol("m"), 5});
         return {map(Function::sqrt, {reduce(Combine::sum, x * x, {1})})};
       },
       {{4, 64}, {1, 1}, {3, 1500}, {2, 0}}},
      {"softmax_rows",
       [](Network& net) -> Outputs {
         return {softmax(net.normal({5, 1000}) * 3, 1), softmax(net.normal({333, 2}), 1)};
       }},
      {"softmax_middle_axis",
       [](Network& net) -> Outputs { return {softmax(net.normal({2, 16, 45}), 1) * 2}; }},
      {"softmax_masked_open",
       [](Network& net) -> Outputs {
         const Dim n = net.symbol("n");
         const double hidden = -std::numeric_limits<double>::infinity();
         return {
             softmax(net.normal({6, n}) + net.repeating({n}, float32, {0, hidden, 0, -1e9}), 1)};
       },
       {{128}, {1}, {77}, {5000}}},
      {"normalize_residual",
       [](Network& net) -> Outputs {
         const Value sum = net.normal({2, 19, 768}) + net.normal({2, 19, 768});
         return {layer_norm(sum), sum};
       }},
      {"normalize_root_mean_square",
       [](Network& net) -> Outputs {
         return {normalize(net.normal({9, 85}), {1}, false) * net.weights({85})};
       }},
      {"normalize_groups",
       [](Network& net) -> Outputs {
         const Value groups = reshape(net.normal({2, 9, 9, 32}) + 3, {2, 81, 8, 4});
         return {silu(biased(reshape(normalize(groups, {1, 3}, true), {2, 9, 9, 32})))};
       }},
      {"normalize_groups_of_any_size",
       [](Network& net) -> Outputs {
         return {
             normalize(net.normal({2, 11, 13, 9, 10}) + 100, {1, 2, 4}, true) * net.weights({9, 1}),
             normalize(net.normal({3, 50, 67}), {1}, true) + net.normal({3, 50, 67}),
             normalize(net.normal({700, 2, 200}), {0, 2}, false)};
       }},
      {"normalize_groups_of_many_pixels",
       [](Network& net) -> Outputs {
         const Value x = net.normal({net.symbol("n"), net.symbol("pixels"), 5, 8}) + 3;
         return {relu(normalize(x, {1, 3}, true) * net.weights({5, 8}))};
       },
       {{1, 9000}, {3, 5}, {1, 1}, {2, 0}}},
      {"pool_max",
       [](Network& net) -> Outputs {
         return {pool(Combine::max, net.normal({2, 15, 14, 24}) - 2, {.size = 3, .stride = 2})};
       }},
      {"pool_planar",
       [](Network& net) -> Outputs {
         const Value x = move_axis(net.normal({2, 7, 9, 11}), 1, -1);
         return {move_axis(pool(Combine::sum, x, {.size = 3, .stride = 2}), -1, 1)};
       }},
      {"pool_other_kinds",
       [](Network& net) -> Outputs {
         const Square uneven{.size = 2, .dilation = 2, .before = 0, .after = 1};
         return {pool(Combine::sum, net.normal({1, 6, 5, 7, 3}), uneven) * 0.125,
                 pool(Combine::max, net.integers({2, 21, 5}, uint8, 0, 255), {.size = 5})};
       }},
  };
}

}  // namespace stoker::testing
