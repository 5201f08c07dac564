#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "cuda/codegen/target.h"
#include "cuda/runtime/driver.h"

namespace stoker::cuda {

/// A GPU and its primary context, which the caller's CUDA runtime uses too. It lives as long as the
/// process.
class Device {
 public:
  static Device& at(int ordinal);

  /// Makes the device current in this thread, and lets the thread allocate while a stream captures.
  class Scope {
   public:
    explicit Scope(const Device& device) noexcept;
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool pushed_ = false;
    CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  int ordinal() const { return ordinal_; }
  const std::string& name() const { return name_; }
  const Target& target() const { return target_; }
  size_t memory_bytes() const { return memory_bytes_; }
  double bytes_per_second() const { return bytes_per_second_; }
  double cycles_per_second() const { return cycles_per_second_; }

  /// Owns a driver handle, and destroys it with the device current.
  template <class Handle>
  auto own(Handle* handle, CUresult (*destroy)(Handle*)) const {
    return std::shared_ptr<Handle>(handle, [this, destroy](Handle* owned) {
      const Scope scope(*this);
      destroy(owned);
    });
  }

  std::shared_ptr<void> allocate(size_t bytes) const;
  std::shared_ptr<void> upload(std::span<const std::byte> bytes) const;
  /// A zeroed word of host memory that kernels can write.
  std::shared_ptr<int> status_word();

 private:
  explicit Device(int ordinal);

  int ordinal_;
  CUcontext context_ = nullptr;
  CUstream uploads_ = nullptr;
  std::string name_;
  Target target_;
  size_t memory_bytes_ = 0;
  double bytes_per_second_, cycles_per_second_;
  /// Freeing pinned memory would wait for the whole device, so words are reused instead.
  std::mutex mutex_;
  std::vector<int*> free_words_;
};

inline CUdeviceptr address_of(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

/// Like `check`, and says how much was asked for if memory ran out.
void check_allocation(CUresult result, size_t bytes);

}  // namespace stoker::cuda
