#include "import/capacity.h"

#include <algorithm>

#include "base/error.h"

namespace stoker::import {

int64_t checked_count(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) fail("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("its shape {} has a negative extent", ir::text(ir::to_shape(shape)));
    // An empty axis doesn't excuse the others, whose product is still a stride.
    if (extent > kMaxElements / count) {
      fail("its shape {} is past the limit of 2^40 elements", ir::text(ir::to_shape(shape)));
    }
    count *= std::max<int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

void check_capacity(const ir::Shape& shape) {
  std::vector<int64_t> least;
  for (const ir::Dim& dim : shape) least.push_back(dim.is_constant() ? dim.value() : 1);
  checked_count(least);
}

}  // namespace stoker::import
