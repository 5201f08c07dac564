#pragma once

#include "ir/ops.h"

// Permutations of axes, and how a Reshape relates its operand's axes to its result's.

namespace stoker::ir {

/// 0, 1, ..., rank - 1.
Axes all_axes(int rank);
Axes inverse(const Axes& order);

/// Item i of the result is `items[axes[i]]`.
template <class Item>
std::vector<Item> pick(const std::vector<Item>& items, const Axes& axes) {
  std::vector<Item> picked;
  picked.reserve(axes.size());
  for (const int axis : axes) picked.push_back(items[axis]);
  return picked;
}

/// The axes whose extent isn't 1.
Axes long_axes(const Shape& shape);

/// Axes of two shapes that hold the same elements.
struct AxisGroup {
  Axes from, to;
};

/// The finest such groups for a Reshape, in order. Axes of extent 1 are in none.
std::vector<AxisGroup> group_axes(const Shape& from, const Shape& to);

}  // namespace stoker::ir
