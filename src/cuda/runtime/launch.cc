#include "cuda/runtime/launch.h"

#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "base/error.h"

namespace stoker::cuda {
namespace {

CUtensorMapDataType data_type(const TensorMap& map) {
  if (size_of(map.type) == 1) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  if (map.type == DataType::float16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (map.type == DataType::bfloat16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  return map.rounds_to_tf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
}

void encode(CUtensorMap* encoded, const TensorMap& map, CUdeviceptr address,
            const ir::Sizes& sizes) {
  const auto rank = static_cast<cuuint32_t>(map.extents.size());
  const size_t size = size_of(map.type);
  std::array<cuuint64_t, 5> extents{};
  std::array<cuuint64_t, 5> strides{};
  std::array<cuuint32_t, 5> box{};
  std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
  size_t span = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    // Nothing is read through a map of an empty tensor, and an axis of one element has no stride.
    extents[axis] = std::max<int64_t>(map.extents[axis].evaluate(sizes), 1);
    if (axis > 0)
      strides[axis - 1] = std::max<size_t>(map.strides[axis - 1].evaluate(sizes) * size, 16);
    span = std::max(span, extents[axis] * (axis > 0 ? strides[axis - 1] : size));
  }
  std::ranges::copy(map.box, box.begin());
  const size_t row_bytes = box[0] * size;
  const CUtensorMapSwizzle swizzle = row_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : row_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                       : CU_TENSOR_MAP_SWIZZLE_32B;
  void* start = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  if (!map.windows) {
    check(cu().cuTensorMapEncodeTiled(
              encoded, data_type(map), rank, start, extents.data(), strides.data(), box.data(),
              steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe a tensor");
  } else {
    std::array<int, 3> lower{};
    std::array<int, 3> upper{};
    for (size_t axis = 0; axis + 2 < rank; ++axis) {
      lower[axis] = static_cast<int>(map.windows->lower[axis].evaluate(sizes));
      upper[axis] = static_cast<int>(map.windows->upper[axis].evaluate(sizes));
      steps[axis + 1] = map.windows->steps[axis];
    }
    check(cu().cuTensorMapEncodeIm2col(
              encoded, data_type(map), rank, start, extents.data(), strides.data(), lower.data(),
              upper.data(), box[0], box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
          "describe a convolution's input");
  }
  // Drivers up to CUDA 13.1 set a flag that lets the engine read ahead, past the end of a small
  // tensor.
  int version = 0;
  cu().cuDriverGetVersion(&version);
  if (version <= 13010 && span < 131072) encoded->opaque[1] &= ~(uint64_t{1} << 21);
}

/// kernels/core.cuh's Divisor.
std::array<uint32_t, 3> prepared_divisor(uint32_t value) {
  const uint32_t shift = std::bit_width(value - 1);
  return {value, static_cast<uint32_t>((((uint64_t{1} << shift) - value) << 32) / value + 1),
          shift};
}

}  // namespace

Launch::Launch(const Loaded& loaded, const Bound& bound, const Control& control)
    : loaded_(&loaded), current_(loaded.kernel.maps.size() + loaded.kernel.addresses.size()) {
  const Kernel& kernel = loaded.kernel;
  const int64_t blocks = kernel.grid.blocks.evaluate(bound.sizes);
  if (blocks > std::numeric_limits<int32_t>::max())
    fail("These input shapes need more blocks than a GPU can launch.");
  blocks_ = static_cast<unsigned>(blocks);

  // A kernel's empty members come last, and take a byte each.
  size_t offset = kernel.maps.size() * sizeof(CUtensorMap);
  const size_t size = offset + sizeof(Control) +
                      8 * (kernel.addresses.size() + kernel.integers.size()) +
                      12 * kernel.divisors.size();
  parameters_.resize(size / sizeof(Line) + 3);
  const auto put = [&](const auto& value) {
    std::memcpy(bytes() + std::exchange(offset, offset + sizeof(value)), &value, sizeof(value));
  };
  put(control);
  offset += sizeof(CUdeviceptr) * kernel.addresses.size();
  for (const Dim& integer : kernel.integers) {
    const int64_t value = integer.evaluate(bound.sizes);
    kernel.is_wide ? put(value) : put(static_cast<int32_t>(value));
  }
  for (const Dim& divisor : kernel.divisors) {
    const int64_t value = std::max<int64_t>(divisor.evaluate(bound.sizes), 1);
    kernel.is_wide ? put(value) : put(prepared_divisor(value));
  }
  update(bound);
}

bool Launch::update(const Bound& bound) {
  if (is_empty()) return false;
  const Kernel& kernel = loaded_->kernel;
  bool changed = false;
  auto current = current_.begin();
  const auto has_moved = [&](const Address& address) {
    const bool is_buffer = address.space == Address::Space::buffer;
    const DataType type =
        is_buffer ? bound.program.buffers[address.index].type : kernel.weights[address.index].type;
    const CUdeviceptr start = is_buffer ? bound.buffers[address.index]
                                        : address_of(loaded_->weights[address.index].memory.get());
    const CUdeviceptr now = start + address.offset.evaluate(bound.sizes) * size_of(type);
    const bool moved = std::exchange(*current++, now) != now;
    changed = changed || moved;
    return moved;
  };
  auto* encoded = reinterpret_cast<CUtensorMap*>(bytes());
  for (const TensorMap& map : kernel.maps) {
    if (has_moved(map.address)) encode(encoded, map, current[-1], bound.sizes);
    ++encoded;
  }
  for (const Address& address : kernel.addresses) has_moved(address);
  std::memcpy(reinterpret_cast<std::byte*>(encoded) + sizeof(Control),
              current_.data() + kernel.maps.size(), sizeof(CUdeviceptr) * kernel.addresses.size());
  return changed;
}

CUDA_KERNEL_NODE_PARAMS Launch::node() {
  const Kernel::Grid& grid = loaded_->kernel.grid;
  argument_ = bytes();
  return {.func = loaded_->function->handle,
          .gridDimX = blocks_,
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(grid.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(grid.shared_bytes),
          .kernelParams = &argument_};
}

void Launch::enqueue(CUstream stream, bool overlaps) {
  if (is_empty()) return;
  const CUDA_KERNEL_NODE_PARAMS kernel = node();
  std::array<CUlaunchAttribute, 2> attributes{};
  attributes[0].id =
      overlaps ? CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION : CU_LAUNCH_ATTRIBUTE_IGNORE;
  attributes[0].value.programmaticStreamSerializationAllowed = 1;
  attributes[1].id =
      cluster() > 1 ? CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION : CU_LAUNCH_ATTRIBUTE_IGNORE;
  attributes[1].value.clusterDim = {static_cast<unsigned>(cluster()), 1, 1};
  const CUlaunchConfig config{blocks_,
                              1,
                              1,
                              kernel.blockDimX,
                              1,
                              1,
                              kernel.sharedMemBytes,
                              stream,
                              attributes.data(),
                              attributes.size()};
  check(cu().cuLaunchKernelEx(&config, kernel.func, kernel.kernelParams, nullptr),
        "launch a kernel");
}

}  // namespace stoker::cuda
