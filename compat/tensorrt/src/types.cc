#include "compat/tensorrt/src/types.h"

#include <array>

#include "compat/tensorrt/src/reporter.h"

namespace stoker::tensorrt {
namespace {

struct TypePair {
  DataType ours;
  nvinfer1::DataType theirs;
};

constexpr std::array<TypePair, 8> kTypes = {{
    {DataType::float32, nvinfer1::DataType::kFLOAT},
    {DataType::float16, nvinfer1::DataType::kHALF},
    {DataType::bfloat16, nvinfer1::DataType::kBF16},
    {DataType::int8, nvinfer1::DataType::kINT8},
    {DataType::int32, nvinfer1::DataType::kINT32},
    {DataType::int64, nvinfer1::DataType::kINT64},
    {DataType::uint8, nvinfer1::DataType::kUINT8},
    {DataType::boolean, nvinfer1::DataType::kBOOL},
}};

class HostMemory final : public nvinfer1::IHostMemory {
 public:
  explicit HostMemory(std::string bytes) : bytes_(std::move(bytes)) {}
  void* data() const noexcept override { return bytes_.data(); }
  size_t size() const noexcept override { return bytes_.size(); }

 private:
  mutable std::string bytes_;
};

void check_rank(int64_t rank) {
  if (rank < 0 || rank > Dims64::MAX_DIMS) {
    fail("Dims holds 0 to {} axes, not {}.", Dims64::MAX_DIMS, rank);
  }
}

}  // namespace

Shape to_shape(const Dims64& dims) {
  check_rank(dims.nbDims);
  return {dims.d, dims.d + dims.nbDims};
}

Dims64 to_dims(std::span<const int64_t> shape) {
  check_rank(std::ssize(shape));
  Dims64 dims{static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  return dims;
}

DataType presented(DataType type, bool narrow) {
  using enum DataType;
  switch (type) {
    case float64: return float32;
    case int16:
    case uint16: return int32;
    case uint32:
    case uint64:
    case int64: return narrow ? int32 : int64;
    default: return type;
  }
}

nvinfer1::DataType to_tensorrt(DataType type, bool narrow) {
  return std::ranges::find(kTypes, presented(type, narrow), &TypePair::ours)->theirs;
}

DataType from_tensorrt(nvinfer1::DataType type) {
  const auto* const found = std::ranges::find(kTypes, type, &TypePair::theirs);
  if (found == kTypes.end()) fail("Stoker has no DataType number {}.", static_cast<int>(type));
  return found->ours;
}

Shape ShapeRange::* member(nvinfer1::OptProfileSelector which) {
  constexpr std::array kMembers{&ShapeRange::min, &ShapeRange::opt, &ShapeRange::max};
  return kMembers[checked(static_cast<int32_t>(which), kMembers.size(), "OptProfileSelector")];
}

std::string_view checked(const char* text) {
  if (text == nullptr) fail("The name is a null pointer.");
  return text;
}

size_t checked(int32_t index, size_t count, std::string_view what) {
  if (index < 0 || index >= count) fail("There is no {} {}: there are {}.", what, index, count);
  return index;
}

nvinfer1::IHostMemory* make_host_memory(std::string bytes) {
  return new HostMemory(std::move(bytes));
}

}  // namespace stoker::tensorrt
