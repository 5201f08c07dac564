#include "passes/reshapes.h"

#include <algorithm>

#include "ir/axes.h"

namespace stoker::passes {
namespace {

/// Whether `x` is a Reshape with several axes on that side of some group.
bool regroups(Value x, Axes AxisGroup::* side) {
  return x.as<Reshape>() != nullptr &&
         std::ranges::any_of(group_axes(x.operand(0).shape(), x.shape()),
                             [&](const AxisGroup& group) { return (group.*side).size() > 1; });
}

}  // namespace

bool joins_axes(Value x) { return regroups(x, &AxisGroup::from); }

bool is_shuffle(Value x) {
  return joins_axes(x) && x.operand(0).as<Transpose>() != nullptr &&
         regroups(x.operand(0).operand(0), &AxisGroup::to);
}

}  // namespace stoker::passes
