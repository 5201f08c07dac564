#include <array>
#include <limits>

#include "backend/cases.h"

namespace stoker::testing {
namespace {

using enum DataType;
using F = Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::array kTypes = {float32, float16, bfloat16, float64, int8,   int16,  int32,
                               int64,   uint8,   uint16,   uint32,  uint64, boolean};

Outputs each(std::initializer_list<Function> functions, std::initializer_list<Value> operands) {
  Outputs outputs;
  for (const Function function : functions) outputs.push_back(map(function, operands));
  return outputs;
}

Outputs operator+(Outputs a, const Outputs& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Outputs float_functions(Network& net) {
  const Value x = net.normal({7, 143}) * 3;
  const Value y = net.normal({7, 143});
  const Value positive = map(F::abs, {y}) + 0.25;
  return each({F::neg, F::abs, F::exp, F::sin, F::cos, F::tanh, F::erf}, {y}) +
         each({F::relu, F::sigmoid, F::silu, F::gelu, F::gelu_tanh}, {x}) +
         each({F::sqrt, F::rsqrt, F::log}, {positive}) +
         each({F::add, F::sub, F::mul, F::min, F::max}, {x, y}) +
         Outputs{x / positive, map(F::pow, {positive, y})};
}

/// Steps and comparisons, on values that every precision holds exactly.
Outputs rounding_functions(Network& net) {
  const Value x = net.integers({301}, float32, -40, 40) * 0.25;
  const Value y = net.integers({301}, float32, 1, 9) * 0.5;
  return each({F::floor, F::ceil, F::round}, {x}) +
         each({F::rem, F::equal, F::less, F::less_equal}, {x, y});
}

Outputs special_values(Network& net) {
  const Value x = net.repeating({77}, float32, {kNan, kInfinity, -kInfinity, 0, -100, 100, 1});
  const Value y = net.repeating({77}, float32, {2, kNan, -3});
  return each({F::is_nan, F::relu, F::sigmoid, F::tanh, F::erf, F::exp, F::log, F::sqrt}, {x}) +
         each({F::min, F::max, F::less, F::equal}, {x, y});
}

/// One chain, so that a type costs few kernels. It wraps, and divides by zero and by -1.
Outputs integer_functions(Network& net, DataType type) {
  const bool is_signed = type <= int64;
  const Value x = net.integers({5, 67}, type, is_signed ? -128 : 0, 127);
  const Value y = net.integers({67}, type, is_signed ? -3 : 0, 5);
  const Value power = x * x * x * x * x;
  const Value mixed = map(F::bit_xor, {power / y - map(F::rem, {x, y}), map(F::bit_or, {-x, y})});
  return {select(map(F::less, {power, y}), map(F::max, {mixed, x}), map(F::abs, {mixed}) + power)};
}

Outputs float_arithmetic(Network& net, DataType type) {
  const Value x = net.normal({5, 67}, type);
  const Value y = net.normal({67}, type);
  return {select(map(F::less, {x, y}), map(F::tanh, {x * y}), map(F::exp, {y}) + x)};
}

Outputs casts_from(Value x) {
  Outputs outputs;
  for (const DataType type : kTypes) outputs.push_back(cast(x, type));
  return outputs;
}

}  // namespace

Cases elementwise_cases() {
  Cases cases = {
      {"map_float_functions", float_functions},
      {"map_rounding_functions", rounding_functions},
      {"map_special_values", special_values},
      {"map_boolean",
       [](Network& net) -> Outputs {
         const Value x = net.integers({3, 50}, boolean, 0, 1);
         const Value y = net.integers({3, 1}, boolean, 0, 1);
         return {select(map(F::equal, {x, y}), map(F::bit_and, {x, y}), map(F::bit_xor, {x, y}))};
       }},
      {"map_broadcast",
       [](Network& net) -> Outputs {
         return {net.normal({3, 1, 5, 1}) * net.normal({4, 1, 33}) + net.normal({})};
       }},
      {"map_scalar", [](Network& net) -> Outputs { return {net.normal({}) * 2 + 1}; }},
      {"map_large",
       [](Network& net) -> Outputs {
         return {relu(biased(net.normal({331, 256})) + net.normal({331, 1}))};
       }},
      {"map_positions_open",
       [](Network& net) -> Outputs {
         const Dim n = net.symbol("n");
         const Value place = iota(net, n) * dim_value(net, n + 1);
         return {net.integers({3, n}, int64, -9, 9) + place, dim_value(net, n * 2)};
       },
       {{40}, {1}, {0}, {1031}}},
      {"cast_from_float",
       [](Network& net) {
         return casts_from(net.repeating(
             {39}, float32, {0, 0.75, -0.75, 2.5, -3.5, 200, -200, 4e4, -4e4, kInfinity, kNan}));
       }},
      {"cast_from_integer",
       [](Network& net) {
         return casts_from(
             net.repeating({39}, int64, {0, 1, -1, 256, -129, 40000, 0x1p40, -0x1p35 - 7}));
       }},
      {"cast_to_float",
       [](Network& net) -> Outputs {
         Value sum = net.normal({45});
         for (const DataType type : kTypes)
           sum = sum + cast(net.integers({45}, type, 0, 9), float32);
         return {sum};
       }},
      {"cast_round_trip",
       [](Network& net) -> Outputs {
         const Value x = net.integers({90}, float32, -2000, 2000);
         return {cast(cast(x, bfloat16), int32), cast(cast(x, int8), float32)};
       }},
  };
  for (const DataType type : kTypes) {
    if (type == boolean) continue;
    cases.push_back({"map_" + std::string(name_of(type)), [type](Network& net) {
                       return is_float(type) ? float_arithmetic(net, type)
                                             : integer_functions(net, type);
                     }});
  }
  return cases;
}

}  // namespace stoker::testing
