// Proofs that one Dim is at least another, and the minima and maxima that rest on them.

#include <algorithm>

#include "base/error.h"
#include "ir/polynomial.h"

namespace stoker::ir {
namespace {

bool is_plainly_non_negative(const Dim& dim) {
  return dim.constant_term() >= 0 &&
         std::ranges::all_of(variable_part(dim), [](const Monomial& monomial) {
           return monomial.coefficient > 0 &&
                  std::ranges::all_of(monomial.factors, &Atom::non_negative);
         });
}

/// The largest atom that is no symbol. No other atom of `dim` contains it.
const Atom* outermost_atom(const Dim& dim) {
  const Atom* best = nullptr;
  for (const Monomial& monomial : variable_part(dim)) {
    for (const Atom& atom : monomial.factors) {
      if (size_of(atom) > (best == nullptr ? 1 : size_of(*best))) best = &atom;
    }
  }
  return best;
}

/// Shows that a polynomial is never negative by replacing its atoms, outermost first, with their
/// bounds. The search branches at minima and maxima, so it has a budget.
class Prover {
 public:
  bool non_negative(const Dim& dim) {
    if (is_plainly_non_negative(dim)) return true;
    const Atom* atom = outermost_atom(dim);
    if (atom == nullptr || --budget_ < 0) return false;

    // dim = slope * atom + rest
    std::vector<Monomial> with_atom;
    for (Monomial monomial : variable_part(dim)) {
      const auto found = std::ranges::find(monomial.factors, *atom);
      if (found == monomial.factors.end()) continue;
      monomial.factors.erase(found);
      with_atom.push_back(std::move(monomial));
    }
    const Dim slope = Dim::Terms::sum(std::move(with_atom));
    const Dim rest = dim - slope * to_dim(*atom);
    return atom->kind == Atom::Kind::quotient ? bound_quotient(*atom, slope, rest)
                                              : bound_extremum(*atom, slope, rest);
  }

 private:
  bool bound_quotient(const Atom& atom, const Dim& slope, const Dim& rest) {
    const bool rising = non_negative(slope);
    if (rising && atom.non_negative && non_negative(rest)) return true;
    if (!rising && !non_negative(slope * -1)) return false;
    if (!atom.right.is_constant()) {
      return !rising && atom.non_negative && non_negative(slope * atom.left + rest);
    }
    // d (x / d) is in [x - d + 1, x], and an integer above -1 is not negative.
    const Dim slack = atom.right - 1;
    const Dim bound = rising ? atom.left - slack : atom.left;
    return non_negative(slope * bound + rest * atom.right + slack);
  }

  bool bound_extremum(const Atom& atom, const Dim& slope, const Dim& rest) {
    const bool one_suffices = non_negative(atom.kind == Atom::Kind::max ? slope : slope * -1);
    const bool first = non_negative(slope * atom.left + rest);
    if (first == one_suffices) return first;
    return non_negative(slope * atom.right + rest);
  }

  int budget_ = 64;
};

Dim extremum(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool is_min = kind == Atom::Kind::min;
  if (a.is_at_least(b)) return is_min ? b : a;
  if (b.is_at_least(a)) return is_min ? a : b;
  const bool non_negative =
      is_min ? a.is_at_least(0) && b.is_at_least(0) : a.is_at_least(0) || b.is_at_least(0);
  const bool ordered = compare(a, b) < 0;
  return to_dim({kind, 0, ordered ? a : b, ordered ? b : a, non_negative});
}

}  // namespace

bool Dim::is_at_least(const Dim& other) const {
  if (terms_ == other.terms_) return constant_ >= other.constant_;
  // Exporters write the ends of int64's range for "no limit".
  if (*this == INT64_MAX || other == INT64_MIN) return true;
  try {
    return Prover().non_negative(*this - other);
  } catch (const Error&) {
    return false;  // A bound overflowed, so there is no proof.
  }
}

Dim min(const Dim& a, const Dim& b) { return extremum(Atom::Kind::min, a, b); }
Dim max(const Dim& a, const Dim& b) { return extremum(Atom::Kind::max, a, b); }

}  // namespace stoker::ir
