#pragma once

#include <span>

#include "base/half.h"
#include "stoker/types.h"

namespace stoker {

constexpr bool is_float(DataType type) { return type <= DataType::float64; }
constexpr bool is_half(DataType type) {
  return type == DataType::float16 || type == DataType::bfloat16;
}
constexpr bool is_8_bit(DataType type) { return type == DataType::int8 || type == DataType::uint8; }

/// Whether a GPU stores float32 activations as float16.
constexpr bool stores_float16(Precision precision) {
  return precision == Precision::fp16 || precision == Precision::int8;
}

/// Calls `visitor` with a zero of the C++ type that stores `type`.
template <class Visitor>
decltype(auto) visit_type(DataType type, Visitor&& visitor) {
  switch (type) {
    case DataType::float32: return visitor(float{});
    case DataType::float16: return visitor(Half{});
    case DataType::bfloat16: return visitor(BFloat{});
    case DataType::float64: return visitor(double{});
    case DataType::int8: return visitor(int8_t{});
    case DataType::int16: return visitor(int16_t{});
    case DataType::int32: return visitor(int32_t{});
    case DataType::int64: return visitor(int64_t{});
    case DataType::uint8: return visitor(uint8_t{});
    case DataType::uint16: return visitor(uint16_t{});
    case DataType::uint32: return visitor(uint32_t{});
    case DataType::uint64: return visitor(uint64_t{});
    case DataType::boolean: break;
  }
  return visitor(bool{});
}

/// Converts `count` elements as the Cast primitive does.
void convert(const void* from, DataType from_type, void* to, DataType to_type, size_t count);

/// Copies a strided tensor to a dense, row-major one. Strides count elements.
void copy_strided(const void* from, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, size_t element_size, void* to);

}  // namespace stoker
