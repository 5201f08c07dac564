#include "ir/dim.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "support/errors.h"

namespace stoker::ir {

void PrintTo(const Dim& dim, std::ostream* out) { *out << dim.text(); }

namespace {

constexpr int kSymbols = 3;
const Dim kA = Dim::symbol(0);
const Dim kB = Dim::symbol(1);
const Dim kC = Dim::symbol(2);

/// An expression, and its value at some sizes by plain arithmetic.
struct Sample {
  Dim dim;
  int64_t value;
};

int64_t rounded_down(int64_t a, int64_t b) { return (a - (a % b + b) % b) / b; }

int between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

Sizes any_sizes() { return {between(0, 3), between(0, 12), between(0, 40)}; }

Sample any_expression(const Sizes& sizes, int depth = 4) {
  const int kind = between(0, depth == 0 ? 1 : 10);
  if (kind == 0) {
    const int value = between(-9, 9);
    return {value, value};
  }
  if (kind == 1) {
    const int symbol = between(0, kSymbols - 1);
    return {Dim::symbol(symbol), sizes[symbol]};
  }
  const Sample x = any_expression(sizes, depth - 1);
  if (kind <= 4) {
    const int divisor = between(1, 8) * (between(0, 5) == 0 ? -1 : 1);
    if (kind == 4) return {ceil_div(x.dim, divisor), -rounded_down(-x.value, divisor)};
    return {floor_div(x.dim, divisor), rounded_down(x.value, divisor)};
  }
  const Sample y = any_expression(sizes, depth / 2);
  switch (kind) {
    case 5: return {x.dim + y.dim, x.value + y.value};
    case 6: return {x.dim - y.dim, x.value - y.value};
    case 7: return {x.dim * y.dim, x.value * y.value};
    case 8: return {min(x.dim, y.dim), std::min(x.value, y.value)};
    case 9: return {max(x.dim, y.dim), std::max(x.value, y.value)};
    default:
      return y.value == 0 ? x : Sample{floor_div(x.dim, y.dim), rounded_down(x.value, y.value)};
  }
}

/// Each of RapidCheck's trials draws this many expressions.
constexpr int kBatch = 20;

RC_GTEST_PROP(Dim, SimplifyingKeepsTheValue, ()) {
  for (int i = 0; i < kBatch; ++i) {
    const Sizes sizes = any_sizes();
    const Sample x = any_expression(sizes);
    RC_LOG() << x.dim.text() << '\n';
    RC_ASSERT(x.dim.evaluate(sizes) == x.value);
    RC_ASSERT(x.dim.substitute(to_shape(sizes)).value() == x.value);
    RC_ASSERT(Dim::parse(x.dim.text()).text() == x.dim.text());
  }
}

RC_GTEST_PROP(Dim, ProofsAreSound, ()) {
  for (int i = 0; i < kBatch; ++i) {
    const Sizes sizes = any_sizes();
    const Sample x = any_expression(sizes, 3);
    const Sample y = any_expression(sizes, 2);
    RC_LOG() << x.dim.text() << " and " << y.dim.text() << '\n';
    if (x.dim.is_at_least(y.dim)) RC_ASSERT(x.value >= y.value);
    if (x.dim.is_multiple_of(2)) RC_ASSERT(x.value % 2 == 0);
    if (const auto quotient = x.dim.divided_by(y.dim)) {
      RC_ASSERT(quotient->evaluate(sizes) * y.value == x.value);
    }
  }
}

RC_GTEST_PROP(Dim, EqualPolynomialsHaveOneForm, ()) {
  const Sizes sizes = any_sizes();
  const Dim x = any_expression(sizes, 2).dim;
  const Dim y = any_expression(sizes, 2).dim;
  const Dim z = any_expression(sizes, 2).dim;
  RC_ASSERT(x * (y + z) == z * x + x * y);
  RC_ASSERT((x + y - x).hash() == y.hash());
  if (y != 0) RC_ASSERT((x * y).divided_by(y) == x);
}

TEST(Dim, StridedWindowsCompose) {
  const auto halve = [](const Dim& x) { return floor_div(x + 2 - 3, 2) + 1; };
  EXPECT_EQ(halve(halve(halve(kA))), floor_div(kA - 1, 8) + 1);
  EXPECT_EQ(halve(kA * 2), kA);
  EXPECT_EQ(floor_div(kA * 6 + 3, 4), kA + floor_div(kA + 1, 2));
}

TEST(Dim, AReshapesMissingExtentIsFound) {
  const Dim pixels = (floor_div(kB, 2) + 1) * (floor_div(kC, 2) + 1);
  EXPECT_EQ(floor_div(kA * pixels * 768, pixels * 64), kA * 12);
  EXPECT_EQ(floor_div(kA * kB * 6, kA * 4), kB + floor_div(kB, 2));
}

TEST(Dim, ClampsThatCannotActVanish) {
  EXPECT_EQ(min(floor_div(kA, 2), kA), floor_div(kA, 2));
  EXPECT_EQ(max(kA - ceil_div(kA, 3), 0), kA - ceil_div(kA, 3));
  EXPECT_EQ(min(min(kA, 512), kA), min(512, kA));
  EXPECT_EQ(min(kA, INT64_MAX), kA);
  EXPECT_FALSE(kA.is_at_least(1));
}

TEST(Dim, PrintsNames) {
  const std::vector<std::string> names = {"batch", ""};
  EXPECT_EQ(text(Shape{kA * 2 - 1, ceil_div(kB, 2), 3}, names),
            "[2*batch - 1, floor((s1 + 1)/2), 3]");
}

TEST(Dim, BadInputThrows) {
  EXPECT_ERROR((kA * kA).evaluate({int64_t{1} << 32}), "overflows");
  EXPECT_ERROR(floor_div(kA, kB).evaluate({1, 0}), "divided by zero");
  EXPECT_ERROR(kB.evaluate({1}), "has no size");
  EXPECT_ERROR(kA.value(), "must be fixed");
  for (const std::string& text : {std::string(), std::string("s0 +"), std::string("s-1"),
                                  std::string("99999999999999999999"), std::string(9999, '(')}) {
    EXPECT_ERROR(Dim::parse(text), "is not a dimension");
  }
}

TEST(Dim, AFormulaThatDoublesForEverIsRefused) {
  Dim dim = kA;
  EXPECT_ERROR(for (int i = 0; i < 64; ++i) dim = max(dim, kB) + min(dim, kC),
               "more than 4096 terms");
}

}  // namespace
}  // namespace stoker::ir
