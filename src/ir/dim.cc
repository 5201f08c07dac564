// Polynomial arithmetic on Dims, and their evaluation.

#include "ir/dim.h"

#include <algorithm>

#include "base/error.h"
#include "base/mix.h"
#include "ir/polynomial.h"

namespace stoker::ir {
namespace {

/// Bounds the time that any one operation on a Dim can take.
constexpr int kMaxAtoms = 4096;

[[noreturn]] void overflow() { fail("a tensor's size overflows 64 bits"); }

/// Graded lexicographic order, which multiplication preserves.
std::strong_ordering compare_factors(const Monomial& a, const Monomial& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  for (size_t i = 0; i < a.factors.size(); ++i) {
    if (const auto order = compare(a.factors[i], b.factors[i]); order != 0) return order;
  }
  return std::strong_ordering::equal;
}

/// A polynomial's value in any arithmetic that has the atoms' operations.
template <class Number>
Number value_of(const Dim& dim, std::span<const Number> symbols);

int64_t plus(int64_t a, int64_t b) { return checked_add(a, b); }
int64_t times(int64_t a, int64_t b) { return checked_multiply(a, b); }
int64_t over(int64_t a, int64_t b) { return checked_floor_div(a, b); }
Dim plus(const Dim& a, const Dim& b) { return a + b; }
Dim times(const Dim& a, const Dim& b) { return a * b; }
Dim over(const Dim& a, const Dim& b) { return floor_div(a, b); }

template <class Number>
Number value_of(const Atom& atom, std::span<const Number> symbols) {
  using std::max;
  using std::min;
  if (atom.kind == Atom::Kind::symbol) {
    if (atom.symbol >= std::ssize(symbols)) fail("the open dimension s{} has no size", atom.symbol);
    return symbols[atom.symbol];
  }
  const Number left = value_of(atom.left, symbols);
  const Number right = value_of(atom.right, symbols);
  if (atom.kind == Atom::Kind::quotient) return over(left, right);
  return atom.kind == Atom::Kind::min ? min(left, right) : max(left, right);
}

template <class Number>
Number value_of(const Dim& dim, std::span<const Number> symbols) {
  Number total = dim.constant_term();
  for (const Monomial& monomial : variable_part(dim)) {
    Number term = monomial.coefficient;
    for (const Atom& atom : monomial.factors) term = times(term, value_of(atom, symbols));
    total = plus(total, term);
  }
  return total;
}

void collect_symbols(const Dim& dim, std::vector<int>& symbols) {
  for (const Monomial& monomial : variable_part(dim)) {
    for (const Atom& atom : monomial.factors) {
      if (atom.kind == Atom::Kind::symbol) symbols.push_back(atom.symbol);
      collect_symbols(atom.left, symbols);
      collect_symbols(atom.right, symbols);
    }
  }
}

}  // namespace

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow();
  return result;
}

int64_t checked_floor_div(int64_t a, int64_t b) {
  if (b == 0) fail("a tensor's size is divided by zero");
  if (b == -1) return checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::span<const Monomial> variable_part(const Dim& dim) {
  if (dim.is_constant()) return {};
  return Dim::Terms::of(dim)->monomials;
}

std::vector<Monomial> monomials_of(const Dim& dim) {
  std::vector<Monomial> all(variable_part(dim).begin(), variable_part(dim).end());
  if (const int64_t constant = dim.constant_term()) all.push_back({constant, {}});
  return all;
}

Dim to_dim(Atom atom) { return Dim::Terms::sum({{1, {std::move(atom)}}}); }

int size_of(const Atom& atom) {
  const auto size = [](const Dim& dim) {
    return dim.is_constant() ? 0 : Dim::Terms::of(dim)->size;
  };
  return 1 + size(atom.left) + size(atom.right);
}

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Atom::Kind::symbol) return a.symbol <=> b.symbol;
  const auto order = compare(a.left, b.left);
  return order != 0 ? order : compare(a.right, b.right);
}

std::strong_ordering compare(const Dim& a, const Dim& b) {
  const std::span<const Monomial> left = variable_part(a);
  const std::span<const Monomial> right = variable_part(b);
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (size_t i = 0; i < left.size() && left.data() != right.data(); ++i) {
    if (const auto order = compare_factors(left[i], right[i]); order != 0) return order;
    if (const auto order = left[i].coefficient <=> right[i].coefficient; order != 0) return order;
  }
  return a.constant_term() <=> b.constant_term();
}

Dim Dim::Terms::sum(std::vector<Monomial> monomials) {
  std::ranges::sort(monomials,
                    [](const Monomial& a, const Monomial& b) { return compare_factors(a, b) < 0; });
  Dim result;
  Terms terms;
  for (Monomial& monomial : monomials) {
    if (monomial.factors.empty()) {
      result.constant_ = checked_add(result.constant_, monomial.coefficient);
    } else if (!terms.monomials.empty() && terms.monomials.back().factors == monomial.factors) {
      int64_t& coefficient = terms.monomials.back().coefficient;
      coefficient = checked_add(coefficient, monomial.coefficient);
    } else {
      terms.monomials.push_back(std::move(monomial));
    }
  }
  std::erase_if(terms.monomials, [](const Monomial& each) { return each.coefficient == 0; });
  for (const Monomial& monomial : terms.monomials) {
    terms.hash = mix(terms.hash, monomial.coefficient);
    for (const Atom& atom : monomial.factors) {
      terms.hash = mix(mix(terms.hash, static_cast<size_t>(atom.kind)), atom.symbol);
      terms.hash = mix(mix(terms.hash, atom.left.hash()), atom.right.hash());
      terms.size += size_of(atom);
    }
  }
  if (terms.size > kMaxAtoms) {
    fail("a dimension's formula has more than {} terms; fix the model's input shapes", kMaxAtoms);
  }
  if (!terms.monomials.empty()) result.terms_ = std::make_shared<const Terms>(std::move(terms));
  return result;
}

Dim Dim::symbol(int index) { return to_dim({.symbol = index}); }

int64_t Dim::value() const {
  if (!is_constant()) fail("the dimension {} must be fixed, but it is open", text());
  return constant_;
}

std::optional<int> Dim::as_symbol() const {
  if (is_constant() || constant_ != 0 || terms_->size != 1) return std::nullopt;
  const Monomial& only = terms_->monomials[0];
  if (only.coefficient != 1) return std::nullopt;
  return only.factors[0].symbol;
}

std::vector<int> Dim::symbols() const {
  std::vector<int> found;
  collect_symbols(*this, found);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

int64_t Dim::evaluate(const Sizes& sizes) const { return value_of<int64_t>(*this, sizes); }

Dim Dim::substitute(std::span<const Dim> values) const { return value_of(*this, values); }

size_t Dim::hash() const { return mix(is_constant() ? 0 : terms_->hash, constant_); }

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = checked_add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Monomial> all = monomials_of(a);
  for (Monomial& monomial : monomials_of(b)) all.push_back(std::move(monomial));
  return Dim::Terms::sum(std::move(all));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  const std::vector<Monomial> rights = monomials_of(b);
  std::vector<Monomial> all;
  for (const Monomial& left : monomials_of(a)) {
    for (const Monomial& right : rights) {
      all.push_back({checked_multiply(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(all.back().factors),
                         [](const Atom& x, const Atom& y) { return compare(x, y) < 0; });
    }
  }
  return Dim::Terms::sum(std::move(all));
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.terms_ == b.terms_) return true;
  return a.terms_ && b.terms_ && a.terms_->hash == b.terms_->hash &&
         a.terms_->monomials == b.terms_->monomials;
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

bool is_static(std::span<const Dim> dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

std::vector<int64_t> evaluate(std::span<const Dim> dims, const Sizes& sizes) {
  std::vector<int64_t> extents;
  extents.reserve(dims.size());
  for (const Dim& dim : dims) extents.push_back(dim.evaluate(sizes));
  return extents;
}

Shape to_shape(std::span<const int64_t> extents) { return {extents.begin(), extents.end()}; }

}  // namespace stoker::ir
