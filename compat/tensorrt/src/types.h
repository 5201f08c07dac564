#pragma once

#include "NvInferRuntime.h"
#include "stoker/engine.h"

// Between TensorRT's plain types and Stoker's.

namespace stoker::tensorrt {

using nvinfer1::Dims64;
inline constexpr Dims64 kNoDims{-1, {}};

/// Both throw beyond Dims::MAX_DIMS.
Shape to_shape(const Dims64& dims);
Dims64 to_dims(std::span<const int64_t> shape);

/// The nearest type that TensorRT has. With `narrow` it has no int64, as before version 10.
DataType presented(DataType type, bool narrow);
nvinfer1::DataType to_tensorrt(DataType type, bool narrow);
DataType from_tensorrt(nvinfer1::DataType type);

Shape ShapeRange::* member(nvinfer1::OptProfileSelector which);

/// Throws on null.
std::string_view checked(const char* text);
/// Throws unless 0 <= index < count. `what` is the thing's name.
size_t checked(int32_t index, size_t count, std::string_view what);

nvinfer1::IHostMemory* make_host_memory(std::string bytes);

}  // namespace stoker::tensorrt
