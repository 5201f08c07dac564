#pragma once

#include "ir/axes.h"
#include "program/expression.h"

namespace stoker::cpu {

/// An Affine at known sizes.
struct Index {
  int64_t offset = 0;
  std::vector<int64_t> strides;
  /// If the columns aren't evenly spaced, each one's offset. The column stride is then 0.
  std::vector<int64_t> column_offsets;

  int64_t row_stride() const { return strides[strides.size() - 2]; }
  int64_t column_stride() const { return strides.back(); }
};

/// How an expression's coordinates may be arranged as rows and columns.
enum class Order : uint8_t {
  last_axis,  ///< The last axis is the columns, and the others in order are the rows.
  row_major,  ///< Elements keep their order, in as few rows as can be.
  any,        ///< Whichever is fastest.
};

/// An expression's loop nest at known sizes, with as few axes as `order` allows and at least two.
/// The last axis is the columns.
class Loops {
 public:
  Loops(const program::Expression& expression, const ir::Sizes& sizes, Order order);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return extents_.back(); }
  /// How many rows from `row` on are evenly spaced under every index.
  int64_t run_from(int64_t row) const {
    const int64_t extent = extents_[extents_.size() - 2];
    return extent - row % extent;
  }
  /// Whether some index is denser down a column than along a row.
  bool transposes() const;

  /// What became of one of the expression's indices.
  const Index& operator[](const program::Affine& index) const;
  int64_t offset(const Index& index, int64_t row, int64_t column) const;

 private:
  int rank() const { return static_cast<int>(extents_.size()); }
  void permute(const ir::Axes& order);
  void coalesce(int end);
  void follow(const Index& leader);
  void lengthen_rows(const program::Expression& expression);
  void choose_tile_axes();

  std::vector<int64_t> extents_;
  std::vector<const program::Affine*> sources_;
  std::vector<Index> indices_;
  int64_t rows_ = 1;
};

}  // namespace stoker::cpu
