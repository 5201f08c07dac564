// The primitives that choose some elements and give their indices.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/primitives.h"

namespace stoker::reference {
namespace {

using ir::Literal;

/// Integers that are ordered as the elements are.
std::vector<int64_t> keys_of(const Literal& x) {
  if (!is_float(x.type)) {
    std::vector<int64_t> keys = x.integers();
    if (x.type == DataType::uint64) {
      for (int64_t& key : keys) key ^= INT64_MIN;
    }
    return keys;
  }
  std::vector<int64_t> keys;
  for (const double value : x.floats()) {
    const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
    keys.push_back(std::isnan(value) ? INT64_MAX : value < 0 ? -magnitude : magnitude);
  }
  return keys;
}

/// Leaves the `count` best of `indices`, best first.
void keep_best(Extents& indices, int64_t count, const int64_t* keys, bool largest) {
  std::ranges::partial_sort(indices, indices.begin() + count, [&](int64_t a, int64_t b) {
    return keys[a] == keys[b] ? a < b : (keys[a] > keys[b]) == largest;
  });
  indices.resize(count);
}

float intersection_over_union(const float* a, const float* b) {
  const float height = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const float width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (!(height > 0 && width > 0)) return 0;
  const auto area = [](const float* box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  return height * width / (area(a) + area(b) - height * width);
}

}  // namespace

Literal compute(const ir::TopK& op, const Call& call) {
  const std::vector<int64_t> keys = keys_of(call.operands[0]);
  const int64_t width = call.operands[0].shape.back();
  Extents result;
  for (size_t start = 0; start < keys.size(); start += width) {
    Extents indices(width);
    std::iota(indices.begin(), indices.end(), 0);
    keep_best(indices, call.shape.back(), &keys[start], op.largest);
    result.insert(result.end(), indices.begin(), indices.end());
  }
  return Literal::from_integers(call.type, call.shape, result);
}

Literal compute(const ir::Suppress& /*op*/, const Call& call) {
  const std::vector<int64_t> keys = keys_of(call.operands[0]);
  const int64_t width = call.operands[0].shape[1];
  Extents result;
  for (int64_t row = 0; row < call.shape[0]; ++row) {
    const float* boxes = call.operands[1].as<float>().data() + row * width * 4;
    const float threshold = call.operands[2].as<float>()[row];
    Extents candidates, kept;
    for (int64_t i = 0; i < width; ++i) {
      if (!std::isnan(call.operands[0].as<float>()[row * width + i])) candidates.push_back(i);
    }
    keep_best(candidates, std::ssize(candidates), keys.data() + row * width, true);
    for (const int64_t candidate : candidates) {
      if (std::ssize(kept) == call.shape[1]) break;
      const auto covers = [&](int64_t other) {
        return intersection_over_union(boxes + other * 4, boxes + candidate * 4) > threshold;
      };
      if (std::ranges::none_of(kept, covers)) kept.push_back(candidate);
    }
    kept.resize(call.shape[1], -1);
    result.insert(result.end(), kept.begin(), kept.end());
  }
  return Literal::from_integers(call.type, call.shape, result);
}

}  // namespace stoker::reference
