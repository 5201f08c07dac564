#pragma once

// Stoker's TensorRT interface: plain types, and the classes that programs implement. The virtual
// functions of those are not noexcept, so that overrides of every generation compile.

#include <cstddef>
#include <cstdint>

#include "NvInferVersion.h"

#if __has_include(<cuda_runtime_api.h>)
#include <cuda_runtime_api.h>
#else
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
#endif

#define TENSORRTAPI __attribute__((visibility("default")))
#ifndef TRTNOEXCEPT
#define TRTNOEXCEPT
#endif

namespace nvinfer1 {

using AsciiChar = char;

enum class DataType : int32_t {
  kFLOAT,
  kHALF,
  kINT8,
  kINT32,
  kBOOL,
  kUINT8,
  kFP8,
  kBF16,
  kINT64,
  kINT4,
  kFP4,
  kE8M0,
};

/// Tensors are always linear: dense and row-major.
enum class TensorFormat : int32_t { kLINEAR, kNCHW = kLINEAR };
using TensorFormats = uint32_t;
enum class TensorLocation : int32_t { kDEVICE, kHOST };
enum class TensorIOMode : int32_t { kNONE, kINPUT, kOUTPUT };

namespace detail {

template <class Extent>
class BasicDims {
 public:
  static constexpr int32_t MAX_DIMS = 8;
  int32_t nbDims;
  Extent d[MAX_DIMS];
};

template <class Extent>
constexpr int32_t BasicDims<Extent>::MAX_DIMS;

}  // namespace detail

using Dims32 = detail::BasicDims<int32_t>;
using Dims64 = detail::BasicDims<int64_t>;

/// An open axis is -1. A call that fails gives `nbDims` of -1.
#if NV_TENSORRT_MAJOR >= 10
using Dims = Dims64;
#else
using Dims = Dims32;
#endif

namespace detail {

/// The library always takes and gives Dims64, and inline functions convert, so that one library
/// serves programs of either width.
template <class To, class From>
BasicDims<To> convert(BasicDims<From> const& from) noexcept {
  BasicDims<To> to{from.nbDims, {}};
  for (int32_t i = 0; i < from.nbDims && i < Dims::MAX_DIMS; ++i)
    to.d[i] = static_cast<To>(from.d[i]);
  return to;
}

#if NV_TENSORRT_MAJOR >= 10
using Extent = int64_t;
#else
using Extent = int32_t;
#endif

inline Dims narrow(Dims64 const& dims) noexcept { return convert<Extent>(dims); }
inline Dims64 widen(Dims const& dims) noexcept { return convert<int64_t>(dims); }

/// What the library makes and the program releases, by `delete` or by `destroy()`.
class Object {
 public:
  Object(Object const&) = delete;
  Object& operator=(Object const&) = delete;
  virtual ~Object() noexcept = default;
  void destroy() noexcept { delete this; }

 protected:
  Object() = default;
};

}  // namespace detail

class Dims2 : public Dims {
 public:
  Dims2() : Dims2(0, 0) {}
  Dims2(detail::Extent d0, detail::Extent d1) : Dims{2, {d0, d1}} {}
};

class DimsHW : public Dims2 {
 public:
  using Dims2::Dims2;
  detail::Extent& h() { return d[0]; }
  detail::Extent h() const { return d[0]; }
  detail::Extent& w() { return d[1]; }
  detail::Extent w() const { return d[1]; }
};

class Dims3 : public Dims {
 public:
  Dims3() : Dims3(0, 0, 0) {}
  Dims3(detail::Extent d0, detail::Extent d1, detail::Extent d2) : Dims{3, {d0, d1, d2}} {}
};

class DimsCHW : public Dims3 {
 public:
  using Dims3::Dims3;
  detail::Extent& c() { return d[0]; }
  detail::Extent c() const { return d[0]; }
  detail::Extent& h() { return d[1]; }
  detail::Extent h() const { return d[1]; }
  detail::Extent& w() { return d[2]; }
  detail::Extent w() const { return d[2]; }
};

class Dims4 : public Dims {
 public:
  Dims4() : Dims4(0, 0, 0, 0) {}
  Dims4(detail::Extent d0, detail::Extent d1, detail::Extent d2, detail::Extent d3)
      : Dims{4, {d0, d1, d2, d3}} {}
};

/// It must outlive what is made with it, and may be called from any thread that calls the library.
class ILogger {
 public:
  enum class Severity : int32_t { kINTERNAL_ERROR, kERROR, kWARNING, kINFO, kVERBOSE };
  virtual void log(Severity severity, AsciiChar const* message) = 0;
  virtual ~ILogger() = default;
};

enum class ErrorCode : int32_t {
  kSUCCESS,
  kUNSPECIFIED_ERROR,
  kINTERNAL_ERROR,
  kINVALID_ARGUMENT,
  kINVALID_CONFIG,
  kFAILED_ALLOCATION,
  kFAILED_INITIALIZATION,
  kFAILED_EXECUTION,
  kFAILED_COMPUTATION,
  kINVALID_STATE,
  kUNSUPPORTED_STATE,
};

/// Takes an object's errors in place of its logger.
class IErrorRecorder {
 public:
  using ErrorDesc = char const*;
  using RefCount = int32_t;
  virtual int32_t getNbErrors() const = 0;
  virtual ErrorCode getErrorCode(int32_t index) const = 0;
  virtual ErrorDesc getErrorDesc(int32_t index) const = 0;
  virtual bool hasOverflowed() const = 0;
  virtual void clear() = 0;
  virtual bool reportError(ErrorCode code, ErrorDesc description) = 0;
  virtual RefCount incRefCount() = 0;
  virtual RefCount decRefCount() = 0;
  virtual ~IErrorRecorder() = default;
};

using AllocatorFlags = uint32_t;

/// Never called, since a context's memory grows in place. Setting one logs a warning.
class IGpuAllocator {
 public:
  virtual void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags flags) = 0;
  virtual void free(void* /*memory*/) {}
  virtual bool deallocate(void* /*memory*/) { return false; }
  virtual ~IGpuAllocator() = default;
};

class IHostMemory : public detail::Object {
 public:
  virtual void* data() const noexcept = 0;
  virtual std::size_t size() const noexcept = 0;
  DataType type() const noexcept { return DataType::kINT8; }
};

}  // namespace nvinfer1

extern "C" TENSORRTAPI int32_t getInferLibVersion() noexcept;
