#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "stoker/export.h"

namespace stoker {

/// The type of a tensor's elements. A `boolean` is one byte, 0 or 1.
enum class DataType : uint8_t {
  float32,
  float16,
  bfloat16,
  float64,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
};

/// Bytes in one element.
STOKER_API size_t size_of(DataType type);
STOKER_API std::string_view name_of(DataType type);

/// How an engine computes a model's float32 tensors. Inputs and outputs keep the model's types, and
/// sums, norms and softmax use 32 bits at every precision. `int8` stores in 8 bits the tensors that
/// have scales, and is `fp16` for the rest.
enum class Precision : uint8_t { fp32, tf32, fp16, bf16, int8 };

STOKER_API std::string_view name_of(Precision precision);

/// A `cudaStream_t`. Null is CUDA's default stream. The CPU ignores it.
using Stream = void*;

}  // namespace stoker
