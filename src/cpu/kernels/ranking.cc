// TopK and non-maximum suppression, which take a row's elements best first.

#include <cmath>
#include <numeric>

#include "cpu/kernels/by_rows.h"

namespace stoker::cpu {
namespace {

/// NaN is the largest.
template <class T>
bool is_larger(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// Orders the indices of a row, best first. Of equal elements the earlier is the better.
template <class T>
struct Ranking {
  const T* row;
  bool largest;

  bool is_better(T a, T b) const { return largest ? is_larger(a, b) : is_larger(b, a); }
  bool operator()(int64_t a, int64_t b) const {
    return a < b ? !is_better(row[b], row[a]) : is_better(row[a], row[b]);
  }
};

template <class T>
void choose(const Ranking<T>& ranking, std::span<int64_t> all, std::span<int64_t> best) {
  if (best.size() == 1) {
    const auto is_better = [&](T a, T b) { return ranking.is_better(a, b); };
    best[0] = std::min_element(ranking.row, ranking.row + all.size(), is_better) - ranking.row;
    return;
  }
  std::iota(all.begin(), all.end(), 0);
  std::partial_sort(all.begin(), all.begin() + std::ssize(best), all.end(), ranking);
  std::ranges::copy(all.first(best.size()), best.begin());
}

struct Box {
  float top, left, bottom, right;

  float area() const { return (bottom - top) * (right - left); }
  float intersection_over_union(const Box& other) const {
    const float height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const float width = std::min(right, other.right) - std::max(left, other.left);
    return height > 0 && width > 0 ? height * width / (area() + other.area() - height * width) : 0;
  }
};

/// A heap gives the candidates in order, so those after the last that is kept are never sorted.
void suppress(const RowWork::Row& row, int64_t length, int64_t count) {
  const auto* scores = row.operand<float>(0);
  const Box* boxes = row.operand<Box>(1);
  const float threshold = *row.operand<float>(2);
  const auto is_worse = [ranking = Ranking<float>{scores, true}](int64_t a, int64_t b) {
    return ranking(b, a);
  };

  auto* const heap = static_cast<int64_t*>(row.scratch);
  int64_t* end = heap;
  for (int64_t box = 0; box < length; ++box) {
    if (!std::isnan(scores[box])) *end++ = box;
  }
  std::make_heap(heap, end, is_worse);
  auto* const kept = static_cast<int64_t*>(row.result);
  int64_t found = 0;
  while (end != heap && found < count) {
    std::pop_heap(heap, end--, is_worse);
    const auto covers = [&](int64_t box) {
      return boxes[box].intersection_over_union(boxes[*end]) > threshold;
    };
    if (std::none_of(kept, kept + found, covers)) kept[found++] = *end;
  }
  std::fill(kept + found, kept + count, -1);
}

constexpr int64_t kIndexBytes = sizeof(int64_t);

}  // namespace

std::unique_ptr<Kernel> make_top_k(const Binding& binding, const program::Stage& stage) {
  const program::Expression& values = stage.operands[0];
  const int64_t rows = binding.count(values, 0, values.shape.size() - 1);
  const int64_t length = binding.extents(values).back(),
                count = binding.extents(stage.epilogue).back();
  const bool largest = stage.as<ir::TopK>()->largest;
  const auto describe = [&]<class T>(T, DataType type) {
    const auto compute = [=](const RowWork::Row& row) {
      choose(Ranking<T>{row.operand<T>(0), largest},
             std::span(static_cast<int64_t*>(row.scratch), length),
             std::span(static_cast<int64_t*>(row.result), count));
    };
    return RowWork{"top k", rows, {{values, type}}, DataType::int64, length * kIndexBytes, compute};
  };
  return make_by_rows(binding, stage, visit_row_type(values, describe));
}

std::unique_ptr<Kernel> make_suppression(const Binding& binding, const program::Stage& stage) {
  const std::vector<int64_t> extents = binding.extents(stage.operands[0]);
  const int64_t length = extents[1], count = binding.extents(stage.epilogue)[1];
  RowWork work{"suppress",
               extents[0],
               {},
               DataType::int64,
               length * kIndexBytes,
               [=](const RowWork::Row& row) { suppress(row, length, count); }};
  for (const program::Expression& operand : stage.operands) {
    work.operands.push_back({operand, DataType::float32});
  }
  return make_by_rows(binding, stage, std::move(work));
}

}  // namespace stoker::cpu
