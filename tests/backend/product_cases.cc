#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;

Case dense(int64_t m, int64_t k, int64_t n) {
  return {"matmul_" + std::to_string(m) + "x" + std::to_string(k) + "x" + std::to_string(n),
          [=](Network& net) -> Outputs { return {linear(net.normal({m, k}), n)}; }};
}

}  // namespace

Cases product_cases() {
  return {
      {"product_narrow_perceptrons",
       [](Network& net) -> Outputs {
         Value x = linear(net.normal({net.symbol("rows"), 16}), 96);
         for (int layer = 0; layer < 2; ++layer)
           x = x + linear(gelu(linear(layer_norm(x), 384)), 96);
         const Value y = gelu(linear(net.normal({300, 16}), 192));
         return {x, y + linear(relu(linear(y, 320)), 192), y};
       },
       {{700}, {1}}},
      {"product_many_tiles",
       [](Network& net) -> Outputs {
         const Value x = linear(net.normal({700, 16}), 384);
         const Value y = layer_norm(x + linear(gelu(linear(x, 512)), 384));
         return {y + linear(y, 384)};
       }},
      dense(1, 512, 1000),
      dense(128, 128, 256),
      dense(50, 147, 85),
      dense(1003, 64, 72),
      dense(17, 3072, 64),
      dense(70, 3, 1),
      {"matmul_gated",
       [](Network& net) -> Outputs {
         const Value x = layer_norm(linear(net.normal({net.symbol("n"), 5, 40}), 128));
         const Value both = linear(silu(linear(x, 200)) * linear(x, 200), 24);
         return {gelu(slice(both, 2, 12, 12)) * slice(both, 2, 0, 12) + net.weights({12})};
       },
       {{30}, {1}, {0}}},
      {"matmul_transposed_weights",
       [](Network& net) -> Outputs {
         return {matmul(net.normal({2, 33, 96}), transpose(net.weights({136, 96}, 0.1), {1, 0}))};
       }},
      {"matmul_runtime_operands",
       [](Network& net) -> Outputs {
         const Value a = net.normal({72, 40});
         const Value b = net.normal({40, 56});
         const Value flipped = transpose(a, {1, 0});
         return {matmul(a, b), matmul(a, flipped), matmul(flipped, a)};
       }},
      {"matmul_batched",
       [](Network& net) -> Outputs {
         const Value a = transpose(net.normal({2, 35, 3, 24}), {0, 2, 1, 3});
         return {matmul(a, net.normal({2, 3, 24, 19})) * 0.2, matmul(a, net.weights({3, 24, 16}))};
       }},
      {"matmul_strided_operands",
       [](Network& net) -> Outputs {
         const Value x = net.normal({3, 20, 67});
         return {linear(slice(x, 2, 1, 32), 16), linear(slice(x, 2, 66, 16, -2), 16),
                 linear(slice(x, 1, 0, 1), 16), linear(slice(x, 1, 3, 9), 16)};
       }},
      {"matmul_activation_and_residual",
       [](Network& net) -> Outputs {
         const Value x = net.normal({197, 96});
         return {gelu(linear(x, 96)) + x, relu(linear(x, 96) + x)};
       }},
      {"matmul_several_outputs",
       [](Network& net) -> Outputs {
         const Value y = linear(net.normal({45, 64}), 40);
         return {y, sigmoid(y) * net.normal({45, 1}), transpose(cast(y, float16), {1, 0})};
       }},
      {"matmul_chain",
       [](Network& net) -> Outputs {
         const Value x = linear(net.normal({130, 48}), 64);
         const Value gated = silu(linear(x, 160)) * linear(x, 160);
         return {softmax(linear(relu(linear(gated, 85)), 10), 1)};
       }},
      {"matmul_long_intermediate",
       [](Network& net) -> Outputs {
         return {linear(gelu(linear(net.normal({24, 64}), 2048)), 128)};
       }},
      {"matmul_other_types",
       [](Network& net) -> Outputs {
         return {
             matmul(net.integers({9, 21}, int32, -99, 99), net.integers({21, 5}, int32, -99, 99)),
             linear(net.normal({9, 21}, float64), 5), linear(net.normal({40, 64}, float16), 32),
             linear(net.normal({40, 64}, bfloat16), 32)};
       }},
      {"matmul_open_rows",
       [](Network& net) -> Outputs {
         const Value x = net.normal({net.symbol("batch"), net.symbol("length"), 64});
         return {linear(relu(linear(x, 48)), 64) + x};
       },
       {{2, 64}, {1, 1}, {3, 211}, {0, 5}, {1, 17}}},
      {"matmul_open_everything",
       [](Network& net) -> Outputs {
         const Dim k = net.symbol("k");
         const Dim m = net.symbol("m");
         const Dim n = net.symbol("n");
         return {matmul(net.normal({m, k}), net.normal({k, n})) + 1};
       },
       {{64, 64, 64}, {7, 3, 129}, {0, 4, 5}, {1, 1, 1}}},
  };
}

}  // namespace stoker::testing
