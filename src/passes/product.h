#pragma once

#include "passes/rewrite.h"

// Exporters multiply the same factors in any order, so patterns look at them as a set.

namespace stoker::passes {

/// `coefficient` times `factors`, over `divisors`. These are broadcast to the product's shape.
struct Product {
  double coefficient = 1;
  std::vector<Value> factors, divisors;

  /// Takes `x` apart through multiplications and divisions that nothing else uses.
  static Product of(const Site& site, Value x);
  /// Removes one occurrence, if there is one.
  bool remove_factor(Value x);
  /// `first` times this product, as the site's value.
  Value times(Value first, const Site& site) const;
};

/// Whether the site multiplies or divides floats, and is no part of a larger product.
bool is_whole_product(const Site& site);

/// Whether a model's constant is `exact`, up to the digits that people type and that `type` holds.
bool is_close(double constant, double exact, DataType type);

}  // namespace stoker::passes
