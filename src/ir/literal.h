#pragma once

#include <vector>

#include "base/files.h"
#include "base/types.h"

namespace stoker::ir {

/// An immutable, dense, row-major tensor in host memory. Copies share their bytes, which are
/// aligned for the element type.
struct Literal {
  DataType type = DataType::float32;
  std::vector<int64_t> shape;
  Bytes bytes;

  /// Copies `values`, converting them to `type`.
  static Literal from_floats(DataType type, std::vector<int64_t> shape,
                             std::span<const double> values);
  static Literal from_integers(DataType type, std::vector<int64_t> shape,
                               std::span<const int64_t> values);

  int64_t count() const;
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes.data.get()), bytes.size / sizeof(T)};
  }
  /// The elements, converted.
  std::vector<double> floats() const;
  std::vector<int64_t> integers() const;

  /// Compares types, shapes and bits.
  bool operator==(const Literal& other) const;
};

}  // namespace stoker::ir
