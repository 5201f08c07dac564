#include "cpu/evaluator/loops.h"

#include <algorithm>

namespace stoker::cpu {
Loops::Loops(const program::Expression& expression, const ir::Sizes& sizes, Order order)
    : extents_(ir::evaluate(expression.shape, sizes)), sources_(expression.indices()) {
  for (const program::Affine* source : sources_) {
    indices_.push_back({source->offset.evaluate(sizes), ir::evaluate(source->strides, sizes)});
  }
  if (order == Order::any) follow((*this)[expression.stores.front().access.index]);
  coalesce(order == Order::last_axis ? rank() - 1 : rank());
  while (rank() < 2) {
    extents_.insert(extents_.begin(), 1);
    for (Index& index : indices_) index.strides.insert(index.strides.begin(), 0);
  }
  if (order == Order::any) {
    lengthen_rows(expression);
    choose_tile_axes();
  }
  for (int axis = 0; axis + 1 < rank(); ++axis) rows_ *= extents_[axis];
}

void Loops::permute(const ir::Axes& order) {
  extents_ = ir::pick(extents_, order);
  for (Index& index : indices_) index.strides = ir::pick(index.strides, order);
}

/// Among the axes before `end`, drops those of extent 1 and joins neighbours where all indices can.
void Loops::coalesce(int end) {
  ir::Axes kept;
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis < end && extents_[axis] == 1) continue;
    const auto lines_up = [&](const Index& index) {
      return index.strides[kept.back()] == index.strides[axis] * extents_[axis];
    };
    if (axis < end && !kept.empty() && std::ranges::all_of(indices_, lines_up)) {
      extents_[axis] *= extents_[kept.back()];
      kept.pop_back();
    }
    kept.push_back(axis);
  }
  permute(kept);
}

/// Orders the axes as `leader`'s memory has them.
void Loops::follow(const Index& leader) {
  ir::Axes order = ir::all_axes(rank());
  std::ranges::stable_sort(order, {}, [&](int axis) { return -std::abs(leader.strides[axis]); });
  permute(order);
}

/// Joins a last axis that fills no vector with the one before it, even if some plain loads don't
/// line up, as a group's mean doesn't with the channels. Those then go through a table.
void Loops::lengthen_rows(const program::Expression& expression) {
  constexpr int64_t kVector = 16;
  constexpr int64_t kLongestTable = 1024;
  const int64_t inner = columns();
  const int64_t joined = inner * extents_[rank() - 2];
  if (rank() < 3 || inner >= kVector || joined < kVector || joined > kLongestTable) return;
  const auto lines_up = [&](const Index& index) {
    return index.row_stride() == index.column_stride() * inner;
  };
  const auto is_plain_load = [&](const program::Affine* source) {
    return std::ranges::any_of(expression.terms, [&](const program::Term& term) {
      const auto* load = term.as<program::Load>();
      return load != nullptr && &load->access.index == source && load->lookups.empty();
    });
  };
  for (size_t i = 0; i < indices_.size(); ++i) {
    if (!lines_up(indices_[i]) && !is_plain_load(sources_[i])) return;
  }
  for (Index& index : indices_) {
    if (!lines_up(index)) {
      for (int64_t i = 0; i < joined; ++i) {
        index.column_offsets.push_back(i / inner * index.row_stride() +
                                       i % inner * index.column_stride());
      }
      index.strides.back() = 0;
    }
    index.strides.erase(index.strides.end() - 2);
  }
  extents_.pop_back();
  extents_.back() = joined;
}

void Loops::choose_tile_axes() {
  constexpr int64_t kShortRow = 8;
  constexpr int64_t kSmallTile = 256;
  const int row = rank() - 2;
  const int column = rank() - 1;
  ir::Axes order = ir::all_axes(rank());
  // A tile of a transposition should span the dense axes of both sides.
  for (const Index& index : indices_) {
    const auto dense = std::ranges::find(index.strides, 1) - index.strides.begin();
    if (std::abs(index.column_stride()) > 1 && dense < row) {
      std::swap(order[dense], order[row]);
      break;
    }
  }
  if (extents_[order[row]] * extents_[column] < kSmallTile) {
    const auto longest = std::ranges::max_element(order.begin(), order.end() - 1, {},
                                                  [&](int axis) { return extents_[axis]; });
    std::swap(*longest, order[row]);
  }
  if (extents_[column] < std::min(kShortRow, extents_[order[row]])) {
    std::swap(order[row], order[column]);
  }
  permute(order);
}

bool Loops::transposes() const {
  return std::ranges::any_of(indices_, [](const Index& index) {
    return index.row_stride() != 0 &&
           std::abs(index.row_stride()) < std::abs(index.column_stride());
  });
}

const Index& Loops::operator[](const program::Affine& index) const {
  return indices_[std::ranges::find(sources_, &index) - sources_.begin()];
}

int64_t Loops::offset(const Index& index, int64_t row, int64_t column) const {
  int64_t offset = index.offset + column * index.column_stride();
  for (int axis = rank() - 2; axis > 0; --axis) {
    offset += row % extents_[axis] * index.strides[axis];
    row /= extents_[axis];
  }
  return offset + row * index.strides.front();
}

}  // namespace stoker::cpu
