#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace stoker::ir {

/// A value for each of a graph's symbols.
using Sizes = std::vector<int64_t>;

/// An integer expression over a graph's symbols, which are never negative. It is kept as a
/// canonical polynomial over symbols, quotients, minima and maxima, so `==` is true only when two
/// dimensions are equal at every size. Constants allocate nothing.
class Dim {
 public:
  Dim() = default;
  Dim(int64_t value) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim symbol(int index);

  bool is_constant() const { return terms_ == nullptr; }
  /// Throws unless the dimension is constant.
  int64_t value() const;
  /// The term that mentions no symbol.
  int64_t constant_term() const { return constant_; }
  std::optional<int> as_symbol() const;
  /// The symbols that it mentions, in ascending order.
  std::vector<int> symbols() const;

  /// Throws on overflow and on division by zero.
  int64_t evaluate(const Sizes& sizes) const;
  /// Replaces symbol i with `values[i]`.
  Dim substitute(std::span<const Dim> values) const;

  /// Whether these hold at every size. False may mean only that no proof was found.
  bool is_multiple_of(int64_t factor) const;
  bool is_at_least(const Dim& other) const;
  /// The quotient, if `divisor` provably leaves no remainder.
  std::optional<Dim> divided_by(const Dim& divisor) const;

  /// Symbols without a name print as s0, s1, ...
  std::string text(std::span<const std::string> names = {}) const;
  /// The inverse of `text()` without names. Throws on anything else.
  static Dim parse(std::string_view text);
  size_t hash() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);

  struct Terms;

 private:
  int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> dims);
bool is_static(std::span<const Dim> dims);
std::vector<int64_t> evaluate(std::span<const Dim> dims, const Sizes& sizes = {});
Shape to_shape(std::span<const int64_t> extents);
/// Such as "[batch, 3, 224, 224]".
std::string text(std::span<const Dim> dims, std::span<const std::string> names = {});

}  // namespace stoker::ir
