// Exact and rounded division of Dims.

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ir/polynomial.h"

namespace stoker::ir {
namespace {

std::optional<Monomial> divide(const Monomial& a, const Monomial& b) {
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0) return std::nullopt;
  Monomial result{checked_floor_div(a.coefficient, b.coefficient), a.factors};
  for (const Atom& atom : b.factors) {
    const auto found = std::ranges::find(result.factors, atom);
    if (found == result.factors.end()) return std::nullopt;
    result.factors.erase(found);
  }
  return result;
}

/// The largest monomial that divides every one of `monomials`.
Monomial common_factor(std::span<const Monomial> monomials) {
  Monomial common{0, monomials[0].factors};
  for (const Monomial& monomial : monomials) {
    common.coefficient = std::gcd(common.coefficient, checked_multiply(monomial.coefficient, -1));
    std::vector<Atom> shared;
    std::ranges::set_intersection(common.factors, monomial.factors, std::back_inserter(shared),
                                  [](const Atom& a, const Atom& b) { return compare(a, b) < 0; });
    common.factors = std::move(shared);
  }
  return common;
}

Dim quotient_atom(const Dim& a, const Dim& b) {
  return to_dim({Atom::Kind::quotient, 0, a, b, a.is_at_least(0) && b.is_at_least(0)});
}

/// `a / divisor`, where each of a's coefficients is in [0, divisor).
Dim divide_remainder(const Dim& a, int64_t divisor) {
  if (a.is_constant()) return 0;

  // (g x + c) / (g d) = (x + c / g) / d
  const int64_t constant = a.constant_term();
  const int64_t shared = std::gcd(divisor, common_factor(variable_part(a)).coefficient);
  if (shared > 1) {
    return floor_div(*(a - constant).divided_by(shared) + constant / shared, divisor / shared);
  }

  // (x + y / e) / d = (e x + y) / (e d)
  constexpr int64_t kMaxMerged = int64_t{1} << 30;
  for (const Monomial& monomial : variable_part(a)) {
    const Atom& inner = monomial.factors[0];
    if (monomial.coefficient == 1 && monomial.factors.size() == 1 &&
        inner.kind == Atom::Kind::quotient && inner.right.is_constant() &&
        inner.right.value() <= kMaxMerged / divisor) {
      return floor_div((a - to_dim(inner)) * inner.right + inner.left, inner.right * divisor);
    }
  }
  return quotient_atom(a, divisor);
}

Dim divide_by_constant(const Dim& a, int64_t divisor) {
  if (divisor < 0) return divide_by_constant(a * -1, checked_multiply(divisor, -1));
  std::vector<Monomial> whole = monomials_of(a);
  std::vector<Monomial> rest = whole;
  for (size_t i = 0; i < whole.size(); ++i) {
    whole[i].coefficient = checked_floor_div(whole[i].coefficient, divisor);
    rest[i].coefficient %= divisor;
    if (rest[i].coefficient < 0) rest[i].coefficient += divisor;
  }
  return Dim::Terms::sum(whole) + divide_remainder(Dim::Terms::sum(rest), divisor);
}

}  // namespace

bool Dim::is_multiple_of(int64_t factor) const { return divided_by(factor).has_value(); }

std::optional<Dim> Dim::divided_by(const Dim& divisor) const {
  if (divisor == 0) return std::nullopt;
  if (divisor == 1) return *this;
  // Long division. Each round removes the highest monomial that is left.
  const Monomial leading = monomials_of(divisor)[0];
  Dim quotient = 0;
  for (Dim rest = *this; rest != 0;) {
    const std::optional<Monomial> next = divide(monomials_of(rest)[0], leading);
    if (!next) return std::nullopt;
    const Dim part = Terms::sum({*next});
    quotient = quotient + part;
    rest = rest - part * divisor;
  }
  return quotient;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant()) {
    if (a.is_constant() || b == 0) return checked_floor_div(a.constant_, b.constant_);
    return divide_by_constant(a, b.constant_);
  }
  if (const std::optional<Dim> exact = a.divided_by(b)) return *exact;

  std::vector<Monomial> both = monomials_of(a);
  for (Monomial& monomial : monomials_of(b)) both.push_back(std::move(monomial));
  const Dim common = Dim::Terms::sum({common_factor(both)});
  if (common == 1) return quotient_atom(a, b);
  return floor_div(*a.divided_by(common), *b.divided_by(common));
}

Dim ceil_div(const Dim& a, const Dim& b) {
  if (const std::optional<Dim> exact = a.divided_by(b)) return *exact;
  return b.is_at_least(0) ? floor_div(a + (b - 1), b) : floor_div(a * -1, b) * -1;
}

}  // namespace stoker::ir
