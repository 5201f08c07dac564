#pragma once

#include <optional>

#include "builder/draft.h"

// The elements of small tensors that are computed from the inputs' shapes.

namespace stoker::ir {

/// One element. Exporters scale sizes in floating point, so a float is a fraction. Integers and
/// booleans have the denominator 1.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;
};

using Elements = std::vector<Fraction>;

/// Whether a tensor is small enough for its elements to be followed.
bool is_followed(const Type& type);

/// Nothing if a float is no short binary fraction.
std::optional<Elements> elements_of(const Literal& literal);

/// A draft's elements, given those of its operands.
std::optional<Elements> evaluate_symbolic(const Draft& draft, std::span<const Elements> operands);

}  // namespace stoker::ir
