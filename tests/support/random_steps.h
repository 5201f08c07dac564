#pragma once

#include "support/dice.h"
#include "support/network.h"

namespace stoker::testing {

/// A float32 value computed from `x`, and perhaps from `others` or new inputs. There is none if the
/// chosen kind of step doesn't suit `x`. It needs no condition on the sizes beyond that none is 0.
Value random_step(Dice& dice, Value x, std::span<const Value> others);

}  // namespace stoker::testing
