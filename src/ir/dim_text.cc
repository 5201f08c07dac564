// Dims as text, and back.

#include <charconv>

#include "base/error.h"
#include "ir/polynomial.h"

namespace stoker::ir {
namespace {

std::string text_of(const Atom& atom, std::span<const std::string> names) {
  if (atom.kind == Atom::Kind::symbol) {
    const bool named = atom.symbol < std::ssize(names) && !names[atom.symbol].empty();
    return named ? names[atom.symbol] : fmt::format("s{}", atom.symbol);
  }
  if (atom.kind == Atom::Kind::quotient) {
    const auto operand = [&](const Dim& dim) {
      return dim.is_constant() || dim.as_symbol() ? dim.text(names) : "(" + dim.text(names) + ")";
    };
    return fmt::format("floor({}/{})", operand(atom.left), operand(atom.right));
  }
  return fmt::format("{}({}, {})", atom.kind == Atom::Kind::min ? "min" : "max",
                     atom.left.text(names), atom.right.text(names));
}

class Parser {
 public:
  explicit Parser(std::string_view text) : whole_(text), rest_(text) {}

  Dim whole() {
    Dim result = sum(0);
    if (!rest_.empty()) refuse();
    return result;
  }

 private:
  static constexpr int kMaxDepth = 512;

  Dim sum(int depth) {
    if (depth > kMaxDepth) refuse();
    Dim total = term(depth);
    while (true) {
      if (take(" + ")) {
        total = total + term(depth);
      } else if (take(" - ")) {
        total = total - term(depth);
      } else {
        return total;
      }
    }
  }

  Dim term(int depth) {
    Dim result = factor(depth);
    while (take("*")) result = result * factor(depth);
    return result;
  }

  Dim factor(int depth) {
    if (take("s")) {
      const int index = number<int>();
      if (index < 0) refuse();
      return Dim::symbol(index);
    }
    if (take("min(")) return call(min, ", ", depth);
    if (take("max(")) return call(max, ", ", depth);
    if (take("floor(")) return call(floor_div, "/", depth);
    if (!take("(")) return number<int64_t>();
    Dim inner = sum(depth + 1);
    expect(")");
    return inner;
  }

  Dim call(Dim (*function)(const Dim&, const Dim&), std::string_view separator, int depth) {
    const Dim left = sum(depth + 1);
    expect(separator);
    const Dim right = sum(depth + 1);
    expect(")");
    return function(left, right);
  }

  template <class Integer>
  Integer number() {
    Integer value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse();
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse();
  }

  [[noreturn]] void refuse() const { fail("'{}' is not a dimension", whole_.substr(0, 80)); }

  std::string_view whole_, rest_;
};

}  // namespace

std::string Dim::text(std::span<const std::string> names) const {
  std::string result;
  for (const Monomial& monomial : monomials_of(*this)) {
    int64_t coefficient = monomial.coefficient;
    if (!result.empty()) {
      const bool subtract = coefficient < 0 && coefficient != INT64_MIN;
      result += subtract ? " - " : " + ";
      if (subtract) coefficient = -coefficient;
    }
    std::string term =
        coefficient == 1 && !monomial.factors.empty() ? "" : std::to_string(coefficient);
    for (const Atom& atom : monomial.factors) {
      term += (term.empty() ? "" : "*") + text_of(atom, names);
    }
    result += term;
  }
  return result.empty() ? "0" : result;
}

Dim Dim::parse(std::string_view text) { return Parser(text).whole(); }

std::string text(std::span<const Dim> dims, std::span<const std::string> names) {
  std::string list;
  for (const Dim& dim : dims) list += (list.empty() ? "" : ", ") + dim.text(names);
  return "[" + list + "]";
}

}  // namespace stoker::ir
