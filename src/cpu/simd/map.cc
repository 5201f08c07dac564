#include <algorithm>
#include <array>
#include <utility>

#include "cpu/simd/simd.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/map.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

// The functions that have a vector form: the name, the operands' count, whether the first may be a
// sum, and the formula. The others run as the reference has them.
// clang-format off
#define STOKER_VECTOR_FUNCTIONS(ROW)                                          \
  ROW(neg,        1, false, hn::Neg(a))                                       \
  ROW(abs,        1, false, hn::Abs(a))                                       \
  ROW(floor,      1, false, hn::Floor(a))                                     \
  ROW(ceil,       1, false, hn::Ceil(a))                                      \
  ROW(round,      1, false, hn::Round(a))                                     \
  ROW(sqrt,       1, false, hn::Sqrt(a))                                      \
  ROW(rsqrt,      1, false, hn::Div(splat(1), hn::Sqrt(a)))                   \
  ROW(exp,        1, false, exp(a))                                           \
  ROW(tanh,       1, false, tanh(a))                                          \
  ROW(erf,        1, false, erf(a))                                           \
  ROW(relu,       1, true,  at_least(a, splat(0)))                            \
  ROW(sigmoid,    1, false, logistic(splat(1), a))                            \
  ROW(silu,       1, true,  logistic(a, a))                                   \
  ROW(gelu,       1, true,  gelu(a))                                          \
  ROW(gelu_tanh,  1, false, gelu_tanh(a))                                     \
  ROW(is_nan,     1, false, hn::IfThenElseZero(hn::IsNaN(a), splat(1)))       \
  ROW(add,        2, true,  hn::Add(a, b))                                    \
  ROW(sub,        2, false, hn::Sub(a, b))                                    \
  ROW(mul,        2, false, hn::Mul(a, b))                                    \
  ROW(div,        2, false, hn::Div(a, b))                                    \
  ROW(min,        2, false, minimum(a, b))                                    \
  ROW(max,        2, true,  maximum(a, b))                                    \
  ROW(bit_and,    2, false, hn::And(a, b))                                    \
  ROW(bit_or,     2, false, hn::Or(a, b))                                     \
  ROW(bit_xor,    2, false, hn::Xor(a, b))                                    \
  ROW(equal,      2, false, hn::IfThenElseZero(hn::Eq(a, b), splat(1)))       \
  ROW(less,       2, false, hn::IfThenElseZero(hn::Lt(a, b), splat(1)))       \
  ROW(less_equal, 2, false, hn::IfThenElseZero(hn::Le(a, b), splat(1)))       \
  ROW(select,     3, false, hn::IfThenElse(hn::Eq(c, splat(0)), b, a))
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace stoker::cpu::simd::HWY_NAMESPACE {
namespace {

/// Walks along one row of an operand. One that repeats an element stays on a vector of copies.
class Cursor {
 public:
  HWY_INLINE Cursor(const Matrix& matrix, int64_t row, float* copies)
      : at_(matrix.row(row)), step_(matrix.column_stride * kLanes) {
    if (step_ != 0) return;
    hn::StoreU(splat(*at_), kFloats, copies);
    at_ = copies;
  }

  HWY_INLINE Vector next(auto lanes) {
    const Vector value = lanes.load(at_);
    at_ += step_;
    return value;
  }

 private:
  const float* at_;
  int64_t step_;
};

/// `formula` and the matrices are copies, which the stores can't change, so they stay in registers.
template <class Formula, size_t... kOperands>
HWY_NOINLINE void sweep(const Formula formula, const Matrix* from, const Matrix& to,
                        std::index_sequence<kOperands...>) {
  const Matrix operands[] = {from[kOperands]...};
  const Matrix out = to;
  HWY_ALIGN float copies[sizeof...(kOperands)][kLanes];
  for (int64_t row = 0; row < out.rows; ++row) {
    Cursor cursors[] = {Cursor(operands[kOperands], row, copies[kOperands])...};
    float* target = out.row(row);
    each_vector(out.columns, [&](int64_t i, auto lanes) HWY_ATTR {
      lanes.store(formula.of(cursors[kOperands].next(lanes)...), target + i);
    });
  }
}

struct RampFormula {
  Ramp ramp;

  HWY_INLINE Vector of(Vector x) const {
    const Vector line = hn::MulAdd(x, splat(ramp.scale), splat(ramp.shift));
    const Vector y = clamp(line, ramp.low, ramp.high);
    return ramp.gated ? hn::Mul(x, y) : y;
  }
};

void ramp_rows(const Ramp& ramp, const Matrix& x, const Matrix& out) {
  sweep(RampFormula{ramp}, &x, out, std::make_index_sequence<1>());
}

template <class Formula>
struct OfSum {
  HWY_INLINE static Vector of(Vector a, Vector addend, Vector b = splat(0)) {
    return Formula::of(hn::Add(a, addend), b);
  }
};

template <class Formula, size_t kArity, bool kTakesSum>
void sweep_either(std::span<const Matrix> operands, const Matrix& out) {
  if constexpr (kTakesSum) {
    if (operands.size() > kArity) {
      return sweep(OfSum<Formula>{}, operands.data(), out, std::make_index_sequence<kArity + 1>());
    }
  }
  sweep(Formula{}, operands.data(), out, std::make_index_sequence<kArity>());
}

#define STOKER_ROW(name, arity, sums, formula)                                  \
  struct name##_formula {                                                       \
    HWY_INLINE static Vector of(Vector a, [[maybe_unused]] Vector b = splat(0), \
                                [[maybe_unused]] Vector c = splat(0)) {         \
      return formula;                                                           \
    }                                                                           \
  };
STOKER_VECTOR_FUNCTIONS(STOKER_ROW)
#undef STOKER_ROW

/// On int32, whose bits pass through the loads and stores of floats as they are.
template <ir::Function kFunction>
struct IntegerFormula {
  HWY_INLINE static Vector of(Vector left, Vector right) {
    const auto a = hn::BitCast(kIntegers, left), b = hn::BitCast(kIntegers, right);
    if (kFunction == ir::Function::mul) return hn::BitCast(kFloats, hn::Mul(a, b));
    return hn::BitCast(kFloats, kFunction == ir::Function::add ? hn::Add(a, b) : hn::Sub(a, b));
  }
};

void map_integers(ir::Function function, const Matrix* operands, const Matrix& out) {
  using enum ir::Function;
  constexpr auto kBoth = std::make_index_sequence<2>();
  if (function == add) return sweep(IntegerFormula<add>{}, operands, out, kBoth);
  if (function == sub) return sweep(IntegerFormula<sub>{}, operands, out, kBoth);
  sweep(IntegerFormula<mul>{}, operands, out, kBoth);
}

void map_rows(ir::Function function, std::span<const Matrix> operands, const Matrix& out) {
  if (out.type == DataType::int32) return map_integers(function, operands.data(), out);
  switch (function) {
#define STOKER_ROW(name, arity, sums, formula) \
  case ir::Function::name: return sweep_either<name##_formula, arity, sums>(operands, out);
    STOKER_VECTOR_FUNCTIONS(STOKER_ROW)
#undef STOKER_ROW
    default: break;
  }
}

int64_t chosen_target() { return HWY_TARGET; }

}  // namespace
}  // namespace stoker::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace stoker::cpu::simd {
namespace {

struct Form {
  ir::Function function;
  bool takes_sum;
};

#define STOKER_ROW(name, arity, sums, formula) Form{ir::Function::name, sums},
constexpr std::array kForms = {STOKER_VECTOR_FUNCTIONS(STOKER_ROW)};
#undef STOKER_ROW

HWY_EXPORT(map_rows);
HWY_EXPORT(ramp_rows);
HWY_EXPORT(chosen_target);

/// Calls `sweep` with the matrices as single rows if they can all be, so that short rows fill
/// vectors.
void flattened(std::span<const Matrix> operands, const Matrix& out, const auto& sweep) {
  const auto step = [&](const Matrix& m) {
    return out.columns == 1 ? m.row_stride : m.column_stride;
  };
  const auto is_flat = [&](const Matrix& m) {
    return (step(m) == 0 || step(m) == 1) && m.row_stride == step(m) * out.columns;
  };
  if (!is_flat(out) || !std::ranges::all_of(operands, is_flat)) return sweep(operands, out);
  std::array<Matrix, kMostOperands> rows;
  for (size_t i = 0; i < operands.size(); ++i) {
    rows[i] = {.data = operands[i].data, .column_stride = step(operands[i])};
  }
  sweep(std::span(rows.data(), operands.size()),
        Matrix::dense(out.data, 1, out.rows * out.columns, out.type));
}

}  // namespace

std::string_view instruction_set() {
  return hwy::TargetName(HWY_DYNAMIC_DISPATCH(chosen_target)());
}

bool has_function(ir::Function function, DataType type) {
  using enum ir::Function;
  if (type == DataType::int32) return function == add || function == sub || function == mul;
  if (type == DataType::boolean) {
    return function == bit_and || function == bit_or || function == bit_xor || function == select;
  }
  return (type == DataType::float32 || is_half(type)) &&
         std::ranges::find(kForms, function, &Form::function) != kForms.end();
}

bool takes_sum(ir::Function function) {
  return std::ranges::find(kForms, function, &Form::function)->takes_sum;
}

void map(ir::Function function, std::span<const Matrix> operands, const Matrix& out) {
  flattened(operands, out, [&](std::span<const Matrix> from, const Matrix& to) {
    HWY_DYNAMIC_DISPATCH(map_rows)(function, from, to);
  });
}

void ramp(const Ramp& ramp, const Matrix& x, const Matrix& out) {
  flattened({&x, 1}, out, [&](std::span<const Matrix> from, const Matrix& to) {
    HWY_DYNAMIC_DISPATCH(ramp_rows)(ramp, from.front(), to);
  });
}

}  // namespace stoker::cpu::simd
#endif
