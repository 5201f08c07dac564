#pragma once

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "stoker/types.h"

namespace stoker {

using Shape = std::vector<int64_t>;

/// In a declared shape, an axis whose extent isn't known yet.
inline constexpr int64_t kOpen = -1;

/// Such as "1x3x?x?", or "scalar".
STOKER_API std::string to_string(const Shape& shape);

/// The DataType of a C++ arithmetic type.
template <class T>
constexpr DataType data_type_of() {
  using enum DataType;
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? int8 : uint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? int16 : uint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? int32 : uint32;
  return std::is_signed_v<T> ? int64 : uint64;
}

/// A dense, row-major tensor in host or device memory. Copies share their elements.
class STOKER_API Tensor {
 public:
  /// No tensor yet. Given as an output, it is allocated for you.
  Tensor() = default;
  /// Zeros in host memory.
  Tensor(DataType type, Shape shape);
  /// The `capacity` bytes at `data`, which stay the caller's unless `owner` keeps them alive.
  Tensor(DataType type, Shape shape, void* data, size_t capacity,
         std::shared_ptr<const void> owner = {});

  /// A copy of `values` in host memory.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor(data_type_of<T>(), std::move(shape));
    tensor.require_count(values.size());
    std::ranges::copy(values, static_cast<T*>(tensor.data()));
    return tensor;
  }

  explicit operator bool() const { return defined_; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  void* data() const { return data_; }
  size_t count() const { return count_; }
  size_t bytes() const { return count_ * size_of(type_); }
  size_t capacity() const { return capacity_; }

  /// Takes another shape over the same memory. Throws if that exceeds the capacity.
  void resize(const Shape& shape);

  /// The elements of a host tensor of type T.
  template <class T>
  std::span<T> values() const {
    require_on_host(data_type_of<T>());
    return {static_cast<T*>(data_), count_};
  }
  /// A copy of a host tensor, converted as by ONNX's Cast.
  Tensor cast(DataType type) const;

 private:
  void require_count(size_t count) const;
  void require_on_host(DataType type) const;

  bool defined_ = false;
  DataType type_ = DataType::float32;
  Shape shape_;
  void* data_ = nullptr;
  size_t count_ = 0, capacity_ = 0;
  std::shared_ptr<const void> owner_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Tensors in order, which can also be found by name.
class STOKER_API NamedTensors {
 public:
  NamedTensors() = default;
  NamedTensors(std::initializer_list<NamedTensor> items) : items_(items) {}

  void add(std::string name, Tensor tensor) {
    items_.push_back({std::move(name), std::move(tensor)});
  }
  /// Both throw if there is no such tensor.
  const Tensor& operator[](std::string_view name) const;
  const Tensor& operator[](size_t index) const;

  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<NamedTensor> items_;
};

/// Reads a NumPy `.npy` file or an ONNX TensorProto (`.pb`) into host memory.
STOKER_API Tensor read_tensor(const std::string& path);

/// Writes a host tensor as `.npy`. NumPy has no bfloat16, so that is widened to float32.
STOKER_API void write_tensor(const std::string& path, const Tensor& tensor);

}  // namespace stoker
