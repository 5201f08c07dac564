#pragma once

#include "import/formulas.h"

namespace stoker::import {

/// NumPy's einsum, as matrix products from left to right.
Value einsum(std::string_view equation, const Values& operands);

}  // namespace stoker::import
