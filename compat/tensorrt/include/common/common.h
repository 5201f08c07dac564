#pragma once

// Small helpers of TensorRT's samples, and the headers that programs get through theirs.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <new>
#include <numeric>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "NvInfer.h"
#include "NvInferPlugin.h"
#include "logger.h"

/// Ends the program if a CUDA call fails.
#ifndef CHECK
#define CHECK(call)                                                                              \
  do {                                                                                           \
    auto const checkedStatus = (call);                                                           \
    if (checkedStatus != 0) {                                                                    \
      std::cerr << __FILE__ << ':' << __LINE__ << ": CUDA error " << checkedStatus << std::endl; \
      std::exit(EXIT_FAILURE);                                                                   \
    }                                                                                            \
  } while (false)
#endif

constexpr long long operator""_KiB(unsigned long long count) { return count << 10; }
constexpr long long operator""_MiB(unsigned long long count) { return count << 20; }
constexpr long long operator""_GiB(unsigned long long count) { return count << 30; }

namespace samplesCommon {

struct InferDeleter {
  template <class T>
  void operator()(T* object) const {
    delete object;
  }
};

template <class T>
using SampleUniquePtr = std::unique_ptr<T, InferDeleter>;

inline unsigned getElementSize(nvinfer1::DataType type) {
  switch (type) {
    case nvinfer1::DataType::kINT64: return 8;
    case nvinfer1::DataType::kFLOAT:
    case nvinfer1::DataType::kINT32: return 4;
    case nvinfer1::DataType::kHALF:
    case nvinfer1::DataType::kBF16: return 2;
    default: return 1;
  }
}

/// 0 while an axis is open, so that -1 never becomes a huge size.
inline int64_t volume(nvinfer1::Dims const& dims) {
  int64_t count = dims.nbDims < 0 ? 0 : 1;
  for (int32_t i = 0; i < dims.nbDims; ++i) count *= std::max<int64_t>(dims.d[i], 0);
  return count;
}

}  // namespace samplesCommon

using samplesCommon::InferDeleter;

namespace nvinfer1 {

inline std::ostream& operator<<(std::ostream& out, Dims const& dims) {
  out << '(';
  for (int32_t i = 0; i < dims.nbDims; ++i) out << (i == 0 ? "" : ", ") << dims.d[i];
  return out << ')';
}

}  // namespace nvinfer1
