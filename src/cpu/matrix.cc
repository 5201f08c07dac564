#include "cpu/matrix.h"

#include <algorithm>
#include <cstring>

#include "cpu/simd/simd.h"

namespace stoker::cpu {
namespace {

constexpr int64_t kShortRow = 8;

template <class T>
void move_elements(const Matrix& from, const Matrix& to) {
  const int64_t columns = to.columns;
  const int64_t from_step = from.column_stride;
  const int64_t to_step = to.column_stride;
  for (int64_t row = 0; row < to.rows; ++row) {
    const T* source = from.row<T>(row);
    T* target = to.row<T>(row);
    if (from_step == 0 && to_step == 1) {
      const T value = *source;
#pragma omp simd
      for (int64_t i = 0; i < columns; ++i) target[i] = value;
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < columns; ++i) target[i * to_step] = source[i * from_step];
    }
  }
}

/// For any strides.
void move_elements(const Matrix& from, const Matrix& to) {
  if (to.rows == 0 || to.columns == 0) return;
  if (to.columns < std::min(to.rows, kShortRow)) {
    return move_elements(from.transposed(), to.transposed());
  }
  switch (size_of(to.type)) {
    case 1: return move_elements<uint8_t>(from, to);
    case 2: return move_elements<uint16_t>(from, to);
    case 4: return move_elements<uint32_t>(from, to);
    default: return move_elements<uint64_t>(from, to);
  }
}

/// From dense rows to dense columns.
void transpose(const Matrix& from, const Matrix& to) {
  const auto [rows, columns] = simd::transpose_most(from, to.transposed());
  const Tile right{rows, {columns.count, to.columns - columns.count}};
  const Tile bottom{{rows.count, to.rows - rows.count}, {0, to.columns}};
  for (const Tile& rest : {right, bottom}) move_elements(from.part(rest), to.part(rest));
}

void copy_run(const void* from, DataType from_type, void* to, DataType to_type, int64_t count) {
  if (from_type == to_type) {
    std::memcpy(to, from, count * size_of(to_type));
  } else if (from_type == DataType::float32 && to_type == DataType::bfloat16) {
    simd::round_to_bfloat16(static_cast<const float*>(from), static_cast<BFloat*>(to), count);
  } else if (from_type == DataType::float32 && is_8_bit(to_type)) {
    simd::saturate_to_bytes(static_cast<const float*>(from), to, to_type, count);
  } else if (to_type == DataType::float32 &&
             (is_8_bit(from_type) || from_type == DataType::int32)) {
    simd::widen_integers(from, from_type, static_cast<float*>(to), count);
  } else {
    convert(from, from_type, to, to_type, count);
  }
}

}  // namespace

void copy(const Matrix& from, const Matrix& to) {
  if (from.data == to.data) return;
  if (from.is_dense() && to.is_dense()) {
    return copy_run(from.data, from.type, to.data, to.type, to.rows * to.columns);
  }
  const bool by_rows = from.has_dense_rows() && to.has_dense_rows();
  if (from.type == to.type && (!by_rows || to.columns < kShortRow)) {
    if (size_of(to.type) == sizeof(float)) {
      if (from.column_stride == 1 && to.row_stride == 1) return transpose(from, to);
      if (from.row_stride == 1 && to.column_stride == 1) {
        return transpose(from.transposed(), to.transposed());
      }
    }
    return move_elements(from, to);
  }
  const int64_t run = by_rows ? to.columns : 1;
  for (int64_t row = 0; row < to.rows; ++row) {
    for (int64_t column = 0; column < to.columns; column += run) {
      copy_run(from.at(row, column), from.type, to.at(row, column), to.type, run);
    }
  }
}

void fill(const Matrix& to, float value) {
  for (int64_t row = 0; row < to.rows; ++row) std::fill_n(to.row(row), to.columns, value);
}

}  // namespace stoker::cpu
