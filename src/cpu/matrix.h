#pragma once

#include "base/types.h"

namespace stoker::cpu {

struct Range {
  int64_t begin = 0, count = 0;

  int64_t end() const { return begin + count; }
};

struct Tile {
  Range rows, columns;
};

/// A view of elements in memory. Strides count elements, and may be zero or negative.
struct Matrix {
  std::byte* data = nullptr;
  DataType type = DataType::float32;
  int64_t rows = 0, columns = 0;
  int64_t row_stride = 0, column_stride = 1;

  static Matrix dense(const void* data, int64_t rows, int64_t columns,
                      DataType type = DataType::float32) {
    return {static_cast<std::byte*>(const_cast<void*>(data)), type, rows, columns, columns, 1};
  }

  template <class T = float>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data) + index * row_stride;
  }
  std::byte* at(int64_t row, int64_t column) const {
    const auto size = static_cast<int64_t>(size_of(type));
    return data + (row * row_stride + column * column_stride) * size;
  }
  Matrix part(const Tile& tile) const {
    return {at(tile.rows.begin, tile.columns.begin),
            type,
            tile.rows.count,
            tile.columns.count,
            row_stride,
            column_stride};
  }
  Matrix transposed() const { return {data, type, columns, rows, column_stride, row_stride}; }

  bool has_dense_rows() const { return column_stride == 1 || columns == 1; }
  bool is_dense() const { return has_dense_rows() && (row_stride == columns || rows == 1); }
};

/// Between matrices of one shape, converting as Cast does. They are either the same or don't
/// overlap.
void copy(const Matrix& from, const Matrix& to);
void fill(const Matrix& to, float value);

}  // namespace stoker::cpu
