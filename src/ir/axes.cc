#include "ir/axes.h"

#include <algorithm>
#include <numeric>

namespace stoker::ir {

Axes all_axes(int rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse(const Axes& order) {
  Axes result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

Axes long_axes(const Shape& shape) {
  Axes axes = all_axes(static_cast<int>(shape.size()));
  std::erase_if(axes, [&](int axis) { return shape[axis] == 1; });
  return axes;
}

std::vector<AxisGroup> group_axes(const Shape& from, const Shape& to) {
  const Axes left = long_axes(from);
  const Axes right = long_axes(to);
  const AxisGroup everything{left, right};
  if (std::ranges::count(from, 0) > 0 || std::ranges::count(to, 0) > 0) return {everything};

  std::vector<AxisGroup> groups;
  Dim left_count = 1;
  Dim right_count = 1;
  for (size_t i = 0, j = 0; i < left.size() || j < right.size();) {
    if (left_count == right_count) {
      // An axis with no partner is 1 only by a condition, so nothing finer is known.
      if (i == left.size() || j == right.size()) return {everything};
      groups.emplace_back();
      left_count = right_count = 1;
    }
    if (j == right.size() || (i < left.size() && right_count.divided_by(left_count))) {
      left_count = left_count * from[left[i]];
      groups.back().from.push_back(left[i++]);
    } else {
      right_count = right_count * to[right[j]];
      groups.back().to.push_back(right[j++]);
    }
  }
  return groups;
}

}  // namespace stoker::ir
