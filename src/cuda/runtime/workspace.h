#pragma once

#include "cuda/runtime/device.h"
#include "cuda/runtime/faults.h"
#include "program/backend.h"

namespace stoker::cuda {

/// Device memory that grows in place, so that graphs which refer to it stay valid.
class Arena {
 public:
  explicit Arena(const Device& device) : device_(device) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Returns the start of at least `bytes`.
  CUdeviceptr reserve(size_t bytes);

 private:
  const Device& device_;
  CUdeviceptr start_ = 0;
  size_t range_ = 0, size_ = 0;
  std::vector<size_t> mappings_;
};

class Workspace final : public program::Workspace {
 public:
  explicit Workspace(Device& device);
  ~Workspace() override;

  Stream stream() override { return stream_.get(); }
  void enter(Stream stream) override;
  void leave(Stream stream) noexcept override;
  void copy(void* to, const void* from, size_t bytes, Stream stream) override;
  void wait(Stream stream) override;
  void check_status() override;
  std::vector<double> time(int count, const std::function<void()>& enqueue) override;

  const Device& device() const { return device_; }
  Arena& arena() { return arena_; }
  CUdeviceptr status() const { return address_of(status_.get()); }
  Faults& faults() { return faults_; }
  /// For runs on meaningless data, which reports across the bus would slow.
  void ignore_faults() { status_.reset(); }
  /// Whether the stream that was entered last is being captured into the caller's graph.
  bool is_capturing() const { return is_capturing_; }

 private:
  using Event = std::shared_ptr<CUevent_st>;
  Event make_event(unsigned flags) const;

  const Device& device_;
  Arena arena_;
  std::shared_ptr<int> status_;
  Faults faults_;
  std::shared_ptr<CUstream_st> stream_;
  /// Follows the last call's work, unless that was on our own stream.
  Event finished_;
  std::vector<Event> timers_;
  bool last_was_own_ = true, is_capturing_ = false;
};

}  // namespace stoker::cuda
