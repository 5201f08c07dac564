#pragma once

// The buffers of TensorRT's samples. Without a GPU, "device" memory is host memory, as the engine's
// is.

#include "common.h"

namespace samplesCommon {
namespace detail {

inline bool hasGpu() {
  int count = 0;
  static bool const found = cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
  return found;
}

struct HostMemory {
  static void* allocate(std::size_t bytes) { return std::malloc(bytes); }
  void operator()(void* memory) const { std::free(memory); }
};

struct DeviceMemory {
  static void* allocate(std::size_t bytes) {
    if (!hasGpu()) return std::malloc(bytes);
    void* memory = nullptr;
    return cudaMalloc(&memory, bytes) == cudaSuccess ? memory : nullptr;
  }
  void operator()(void* memory) const { hasGpu() ? void(cudaFree(memory)) : std::free(memory); }
};

}  // namespace detail

/// Owns `size()` elements. It can be moved, and so live in a vector.
template <class Memory>
class GenericBuffer {
 public:
  explicit GenericBuffer(nvinfer1::DataType type = nvinfer1::DataType::kFLOAT) : type_(type) {}
  explicit GenericBuffer(std::size_t count, nvinfer1::DataType type = nvinfer1::DataType::kFLOAT)
      : type_(type) {
    resize(count);
  }

  void* data() { return memory_.get(); }
  void const* data() const { return memory_.get(); }
  std::size_t size() const { return memory_ ? count_ : 0; }
  std::size_t nbBytes() const { return size() * getElementSize(type_); }

  /// Growing loses the contents. Throws std::bad_alloc.
  void resize(std::size_t count) {
    if (count > (memory_ ? capacity_ : 0)) {
      memory_.reset();
      if (count <= PTRDIFF_MAX / 8) memory_.reset(Memory::allocate(count * getElementSize(type_)));
      if (!memory_) throw std::bad_alloc();
      capacity_ = count;
    }
    count_ = count;
  }
  void resize(nvinfer1::Dims const& dims) { resize(volume(dims)); }

 private:
  nvinfer1::DataType type_;
  std::size_t count_ = 0, capacity_ = 0;
  std::unique_ptr<void, Memory> memory_;
};

using HostBuffer = GenericBuffer<detail::HostMemory>;
using DeviceBuffer = GenericBuffer<detail::DeviceMemory>;

struct ManagedBuffer {
  DeviceBuffer deviceBuffer;
  HostBuffer hostBuffer;
};

/// A host and a device buffer for each of an engine's tensors. They are sized for the shapes that
/// are set on `context`, or else for the largest that the profiles allow.
class BufferManager {
 public:
  enum : std::size_t { kINVALID_SIZE_VALUE = ~std::size_t{0} };

  explicit BufferManager(std::shared_ptr<nvinfer1::ICudaEngine> engine, int32_t batchSize = 0,
                         nvinfer1::IExecutionContext const* context = nullptr)
      : engine_(std::move(engine)) {
    auto const bytesOf = [&](int32_t index, bool room) -> std::size_t {
      int64_t const bytes = context ? context->getBufferSize(index, batchSize, room)
                                    : engine_->getBufferSize(index, batchSize, room);
      if (bytes < 0) throw std::bad_alloc();  // The library has logged why.
      return bytes;
    };
    auto const byte = nvinfer1::DataType::kINT8;
    for (int32_t i = 0; engine_->getBuffer(i).name != nullptr; ++i) {
      std::size_t const room = bytesOf(i, true);
      entries_.push_back({engine_->getBuffer(i), bytesOf(i, false), DeviceBuffer(room, byte),
                          HostBuffer(room, byte)});
    }
    // The same buffers stand in every profile's entries.
    for (int32_t profile = 0; profile < engine_->getNbOptimizationProfiles(); ++profile) {
      for (Entry& entry : entries_) bindings_.push_back(entry.device.data());
    }
  }

  std::vector<void*>& getDeviceBindings() { return bindings_; }
  std::vector<void*> const& getDeviceBindings() const { return bindings_; }

  /// Null if there is no such tensor.
  void* getDeviceBuffer(std::string const& name) const {
    Entry const* const entry = find(name);
    return entry ? const_cast<void*>(entry->device.data()) : nullptr;
  }
  void* getHostBuffer(std::string const& name) const {
    Entry const* const entry = find(name);
    return entry ? const_cast<void*>(entry->host.data()) : nullptr;
  }
  /// In bytes.
  std::size_t size(std::string const& name) const {
    Entry const* const entry = find(name);
    return entry ? entry->bytes : std::size_t{kINVALID_SIZE_VALUE};
  }

  void copyInputToDevice() { copy(true, nullptr); }
  void copyOutputToHost() { copy(false, nullptr); }
  void copyInputToDeviceAsync(cudaStream_t const& stream = nullptr) { copy(true, &stream); }
  void copyOutputToHostAsync(cudaStream_t const& stream = nullptr) { copy(false, &stream); }

 private:
  struct Entry {
    nvinfer1::ICudaEngine::Buffer tensor;
    std::size_t bytes;
    DeviceBuffer device;
    HostBuffer host;
  };

  Entry const* find(std::string const& name) const {
    for (Entry const& entry : entries_) {
      if (name == entry.tensor.name) return &entry;
    }
    return nullptr;
  }

  void copy(bool inputs, cudaStream_t const* stream) {
    for (Entry& entry : entries_) {
      std::size_t const bytes = entry.host.nbBytes();
      if (entry.tensor.isInput != inputs || bytes == 0) continue;
      void* const to = inputs ? entry.device.data() : entry.host.data();
      void const* const from = inputs ? entry.host.data() : entry.device.data();
      if (!detail::hasGpu()) {
        std::memcpy(to, from, bytes);
      } else if (stream != nullptr) {
        CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, *stream));
      } else {
        CHECK(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
      }
    }
  }

  std::shared_ptr<nvinfer1::ICudaEngine> engine_;
  std::vector<Entry> entries_;
  std::vector<void*> bindings_;
};

}  // namespace samplesCommon
