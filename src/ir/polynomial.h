#pragma once

#include <vector>

#include "ir/dim.h"

// What a Dim is made of, for the few files that must take one apart.

namespace stoker::ir {

/// An indivisible factor: symbol number `symbol`, or an operation on `left` and `right`.
struct Atom {
  enum class Kind : uint8_t { symbol, quotient, min, max };
  Kind kind = Kind::symbol;
  int symbol = 0;
  Dim left, right;
  /// Proved once, when the atom is made.
  bool non_negative = true;

  bool operator==(const Atom&) const = default;
};

struct Monomial {
  int64_t coefficient;
  /// In ascending order.
  std::vector<Atom> factors;

  bool operator==(const Monomial&) const = default;
};

struct Dim::Terms {
  /// Highest degree first. None is constant, and none has the factors of another.
  std::vector<Monomial> monomials;
  size_t hash = 0;
  /// The number of atoms in its text.
  int size = 0;

  static const Terms* of(const Dim& dim) { return dim.terms_.get(); }
  static Dim sum(std::vector<Monomial> monomials);
};

/// The monomials that aren't constant.
std::span<const Monomial> variable_part(const Dim& dim);
/// All monomials, highest degree first.
std::vector<Monomial> monomials_of(const Dim& dim);
Dim to_dim(Atom atom);
int size_of(const Atom& atom);

/// A total order on structure, which says nothing about values.
std::strong_ordering compare(const Dim& a, const Dim& b);
std::strong_ordering compare(const Atom& a, const Atom& b);

/// These throw on overflow and on division by zero.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_multiply(int64_t a, int64_t b);
int64_t checked_floor_div(int64_t a, int64_t b);

}  // namespace stoker::ir
