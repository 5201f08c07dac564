#include "builder/symbolic.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ir/attributes.h"
#include "reference/evaluate.h"

namespace stoker::ir {
namespace {

using Result = std::optional<Fraction>;

constexpr int64_t kMostElements = 64;
/// Finer fractions of a size would not be exact in a float32.
constexpr int64_t kFinest = 256;

Result fraction(const Dim& numerator, int64_t denominator) {
  if (denominator > kFinest * kFinest) return std::nullopt;
  if (denominator % 2 == 0 && numerator.is_multiple_of(2)) {
    return fraction(*numerator.divided_by(2), denominator / 2);
  }
  return Fraction{numerator, denominator};
}

/// Whether the float that the model computes is exactly this fraction. Another is the rounded
/// result of one division, which is still on the right side of every integer.
bool is_exact(const Fraction& x) {
  return x.denominator <= kFinest && std::has_single_bit(static_cast<uint64_t>(x.denominator));
}

Dim truncating_div(const Builder& builder, const Dim& a, const Dim& b) {
  if (builder.proves_at_most(0, a) || a.divided_by(b)) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(a * -1, 0), b);
}

/// 1 if `x` is positive, else 0.
Dim is_positive(const Builder& builder, const Dim& x) {
  if (builder.proves_at_most(1, x)) return 1;
  return builder.proves_at_most(x, 0) ? 0 : min(max(x, 0), 1);
}

Result divide(const Draft& draft, Function function, const Fraction& a, const Fraction& b) {
  if (!is_float(draft.type.element)) {
    if (!draft.builder.proves_at_most(1, b.numerator)) return std::nullopt;
    const Dim quotient = truncating_div(draft.builder, a.numerator, b.numerator);
    return Fraction{function == Function::div ? quotient : a.numerator - quotient * b.numerator};
  }
  if (function == Function::rem || !b.numerator.is_constant() || b.numerator.value() <= 0) {
    return std::nullopt;
  }
  return fraction(a.numerator * b.denominator, (b.numerator * a.denominator).value());
}

Result apply(const Draft& draft, Function function, std::span<const Fraction> operands) {
  const Fraction& a = operands[0];
  if (function == Function::floor) return Fraction{floor_div(a.numerator, a.denominator)};
  if (function == Function::ceil) return Fraction{ceil_div(a.numerator, a.denominator)};
  if (!std::ranges::all_of(operands, is_exact)) return std::nullopt;

  const Fraction& b = operands[operands.size() > 1 ? 1 : 0];
  const int64_t unit = std::max(a.denominator, b.denominator);
  const Dim x = a.numerator * (unit / a.denominator);
  const Dim y = b.numerator * (unit / b.denominator);
  const bool logical = draft.operands[0].element() == DataType::boolean;
  const auto positive = [&](const Dim& value) { return is_positive(draft.builder, value); };
  switch (function) {
    case Function::neg: return fraction(x * -1, unit);
    case Function::abs: return fraction(max(x, x * -1), unit);
    case Function::relu: return fraction(max(x, 0), unit);
    case Function::add: return fraction(x + y, unit);
    case Function::sub: return fraction(x - y, unit);
    case Function::mul: return fraction(x * y, unit * unit);
    case Function::div:
    case Function::rem: return divide(draft, function, a, b);
    case Function::min: return fraction(min(x, y), unit);
    case Function::max: return fraction(max(x, y), unit);
    case Function::equal: return Fraction{1 - positive(x - y) - positive(y - x)};
    case Function::less: return Fraction{positive(y - x)};
    case Function::less_equal: return Fraction{1 - positive(x - y)};
    case Function::select: return fraction(y + (x - y) * operands[2].numerator, unit);
    case Function::bit_and: return logical ? Result(Fraction{min(x, y)}) : std::nullopt;
    case Function::bit_or: return logical ? Result(Fraction{max(x, y)}) : std::nullopt;
    case Function::bit_xor: return logical ? Result(Fraction{max(x, y) - min(x, y)}) : std::nullopt;
    default: return std::nullopt;
  }
}

Result cast(const Draft& draft, const Fraction& x) {
  if (is_float(draft.type.element)) return is_exact(x) ? Result(x) : std::nullopt;
  return Fraction{draft.type.element == DataType::boolean
                      ? x.numerator
                      : truncating_div(draft.builder, x.numerator, x.denominator)};
}

/// Gives an element the range of its type. Sizes are taken to fit, but constants may not.
Result as_stored(const Draft& draft, Result x) {
  if (!x) return x;
  const Dim& value = x->numerator;
  if (draft.type.element == DataType::boolean) {
    const bool is_bit = value.is_at_least(0) && Dim(1).is_at_least(value);
    if (is_bit) return x;
    return Fraction{is_positive(draft.builder, value) + is_positive(draft.builder, value * -1)};
  }
  const int64_t limit = is_float(draft.type.element) ? int64_t{1} << 24 : INT32_MAX;
  const bool fits = value.constant_term() >= -limit && value.constant_term() <= limit;
  return fits || draft.type.element == DataType::int64 ? x : std::nullopt;
}

std::optional<Elements> elementwise(const Draft& draft, std::span<const Elements> operands) {
  const auto* map = std::get_if<Map>(&draft.op);
  Elements result;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Elements arguments;
    for (const Elements& operand : operands) arguments.push_back(operand[i]);
    const Result element = as_stored(
        draft, map != nullptr ? apply(draft, map->function, arguments) : cast(draft, arguments[0]));
    if (!element) return std::nullopt;
    result.push_back(*element);
  }
  return result;
}

std::optional<Elements> reduce(const Draft& draft, Combine combine, const Elements& elements) {
  if (product(draft.type.shape) != 1 || elements.empty()) return std::nullopt;
  constexpr std::array kFunctions = {Function::add, Function::mul, Function::min, Function::max};
  Result total = elements[0];
  for (size_t i = 1; i < elements.size() && total; ++i) {
    const Elements pair = {*total, elements[i]};
    total = as_stored(draft, apply(draft, kFunctions.at(static_cast<size_t>(combine)), pair));
  }
  return total ? std::optional(Elements{*total}) : std::nullopt;
}

/// Has the reference move the elements' numbers, and looks those up.
std::optional<Elements> rearrange(const Draft& draft, std::span<const Elements> operands) {
  Elements pool;
  std::vector<Literal> numbered;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i == 1 && std::holds_alternative<Gather>(draft.op)) {
      std::optional<Literal> indices = draft.builder.literal(draft.operands[1]);
      if (!indices) return std::nullopt;
      numbered.push_back(*std::move(indices));
      continue;
    }
    std::vector<int64_t> numbers(operands[i].size());
    std::iota(numbers.begin(), numbers.end(), std::ssize(pool));
    pool.insert(pool.end(), operands[i].begin(), operands[i].end());
    numbered.push_back(
        Literal::from_integers(DataType::int64, evaluate(draft.operands[i].shape()), numbers));
  }
  const Literal moved =
      reference::evaluate(draft.op, numbered, {DataType::int64, draft.type.shape});
  Elements result;
  for (const int64_t number : moved.as<int64_t>()) result.push_back(pool[number]);
  return result;
}

}  // namespace

bool is_followed(const Type& type) {
  constexpr std::array kTypes = {DataType::int64, DataType::int32, DataType::boolean,
                                 DataType::float32, DataType::float64};
  return std::ranges::count(kTypes, type.element) > 0 && is_static(type.shape) &&
         product(type.shape).value() <= kMostElements;
}

std::optional<Elements> elements_of(const Literal& literal) {
  Elements result;
  if (!is_float(literal.type)) {
    for (const int64_t value : literal.integers()) result.push_back({value});
    return result;
  }
  for (const double value : literal.floats()) {
    const double scaled = value * kFinest;
    if (!(std::abs(value) <= 0x1p24) || scaled != std::floor(scaled)) return std::nullopt;
    result.push_back(*fraction(static_cast<int64_t>(scaled), kFinest));
  }
  return result;
}

std::optional<Elements> evaluate_symbolic(const Draft& draft, std::span<const Elements> operands) {
  const Op& op = draft.op;
  if (const auto* size = std::get_if<DimValue>(&op)) return Elements{{size->value}};
  if (!is_static(op)) return std::nullopt;
  try {
    if (std::holds_alternative<Map>(op) || std::holds_alternative<Cast>(op)) {
      return elementwise(draft, operands);
    }
    if (const auto* all = std::get_if<Reduce>(&op)) return reduce(draft, all->combine, operands[0]);
    if (is_view(op) || std::holds_alternative<Concat>(op) || std::holds_alternative<Pad>(op) ||
        std::holds_alternative<Gather>(op)) {
      return rearrange(draft, operands);
    }
  } catch (const Error&) {
    return std::nullopt;  // Tensors wrap where Dims overflow, so this is left to run time.
  }
  return std::nullopt;
}

}  // namespace stoker::ir
