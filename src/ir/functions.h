#pragma once

#include <cstdint>
#include <string_view>

// Every scalar function: its name, its operands' count, whether it gives a boolean, and its formula
// on floats and on integers. A formula is valid in C++ and in CUDA C++. It sees the operands a, b
// and c, their type T (float for the 16-bit floats) and, for integers, the unsigned type U of at
// least 32 bits in which they wrap. `none` marks a kind of type that the function doesn't take.
// clang-format off
#define STOKER_FUNCTIONS(ROW)                                                                      \
  ROW(neg,         1, false, -a,                                 U(0) - U(a))                      \
  ROW(abs,         1, false, fabs(a),                            a < T(0) ? U(0) - U(a) : U(a))    \
  ROW(floor,       1, false, floor(a),                           a)                                \
  ROW(ceil,        1, false, ceil(a),                            a)                                \
  ROW(round,       1, false, rint(a),                            a)                                \
  ROW(sqrt,        1, false, sqrt(a),                            none)                             \
  ROW(rsqrt,       1, false, T(1) / sqrt(a),                     none)                             \
  ROW(exp,         1, false, exp(a),                             none)                             \
  ROW(log,         1, false, log(a),                             none)                             \
  ROW(expm1,       1, false, expm1(a),                           none)                             \
  ROW(log1p,       1, false, log1p(a),                           none)                             \
  ROW(sin,         1, false, sin(a),                             none)                             \
  ROW(cos,         1, false, cos(a),                             none)                             \
  ROW(tan,         1, false, tan(a),                             none)                             \
  ROW(asin,        1, false, asin(a),                            none)                             \
  ROW(acos,        1, false, acos(a),                            none)                             \
  ROW(atan,        1, false, atan(a),                            none)                             \
  ROW(sinh,        1, false, sinh(a),                            none)                             \
  ROW(cosh,        1, false, cosh(a),                            none)                             \
  ROW(tanh,        1, false, tanh(a),                            none)                             \
  ROW(asinh,       1, false, asinh(a),                           none)                             \
  ROW(acosh,       1, false, acosh(a),                           none)                             \
  ROW(atanh,       1, false, atanh(a),                           none)                             \
  ROW(erf,         1, false, erf(a),                             none)                             \
  ROW(relu,        1, false, a < T(0) ? T(0) : a,                a < T(0) ? T(0) : a)              \
  ROW(sigmoid,     1, false, T(1) / (T(1) + exp(-a)),            none)                             \
  ROW(silu,        1, false, a / (T(1) + exp(-a)),               none)                             \
  ROW(gelu,        1, false, T(0.5) * a * (T(1) + erf(a * T(0.7071067811865476))), none)           \
  ROW(gelu_tanh,   1, false, T(0.5) * a * (T(1) + tanh(a * (T(0.7978845608028654) +                \
                                 T(0.035677408136300125) * a * a))), none)                         \
  ROW(is_nan,      1, true,  a != a,                             false)                            \
  ROW(add,         2, false, a + b,                              U(a) + U(b))                      \
  ROW(sub,         2, false, a - b,                              U(a) - U(b))                      \
  ROW(mul,         2, false, a * b,                              U(a) * U(b))                      \
  ROW(div,         2, false, a / b,                              b == T(0) ? T(0) :                \
                                 T(-1) < T(0) && b == T(-1) ? T(U(0) - U(a)) : T(a / b))           \
  ROW(rem,         2, false, fmod(a, b),                         b == T(0) ||                      \
                                 (T(-1) < T(0) && b == T(-1)) ? T(0) : T(a % b))                   \
  ROW(pow,         2, false, pow(a, b),                          none)                             \
  ROW(min,         2, false, a < b || a != a ? a : b,            a < b ? a : b)                    \
  ROW(max,         2, false, a > b || a != a ? a : b,            a > b ? a : b)                    \
  ROW(bit_and,     2, false, none,                               a & b)                            \
  ROW(bit_or,      2, false, none,                               a | b)                            \
  ROW(bit_xor,     2, false, none,                               a ^ b)                            \
  ROW(shift_left,  2, false, none,                               U(b) < 8 * sizeof(T) ?            \
                                 U(a) << U(b) : U(0))                                              \
  ROW(shift_right, 2, false, none,                               U(b) < 8 * sizeof(T) ?            \
                                 T(a >> U(b)) : T(a < T(0) ? -1 : 0))                              \
  ROW(equal,       2, true,  a == b,                             a == b)                           \
  ROW(less,        2, true,  a < b,                              a < b)                            \
  ROW(less_equal,  2, true,  a <= b,                             a <= b)                           \
  ROW(select,      3, false, c ? a : b,                          c ? a : b)
// clang-format on

namespace stoker::ir {

/// A function's operands share one type, except that `select`'s third is a boolean.
enum class Function : uint8_t {
#define STOKER_ROW(name, ...) name,
  STOKER_FUNCTIONS(STOKER_ROW)
#undef STOKER_ROW
};

struct FunctionInfo {
  std::string_view name;
  int arity;
  bool is_predicate;
  /// Source text, empty where the table says `none`.
  std::string_view float_formula, integer_formula;
};

const FunctionInfo& info(Function function);

}  // namespace stoker::ir
