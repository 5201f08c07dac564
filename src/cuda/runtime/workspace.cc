#include "cuda/runtime/workspace.h"

#include <atomic>
#include <utility>

#include "base/error.h"
#include "base/math.h"

namespace stoker::cuda {

Arena::~Arena() {
  if (start_ == 0) return;
  const Device::Scope scope(device_);
  CUdeviceptr address = start_;
  for (const size_t bytes : mappings_)
    cu().cuMemUnmap(std::exchange(address, address + bytes), bytes);
  cu().cuMemAddressFree(start_, range_);
}

CUdeviceptr Arena::reserve(size_t bytes) {
  if (start_ != 0 && bytes <= size_) return start_;
  const Device::Scope scope(device_);
  CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_.ordinal()}};
  size_t page = 0;
  check(
      cu().cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
      "size a page");
  const auto whole_pages = [&](size_t size) -> size_t {
    return round_up(static_cast<int64_t>(size), static_cast<int64_t>(page));
  };
  if (start_ == 0) {
    range_ = whole_pages(device_.memory_bytes());
    check(cu().cuMemAddressReserve(&start_, range_, 0, 0, 0), "reserve addresses");
  }
  if (bytes > range_) check_allocation(CUDA_ERROR_OUT_OF_MEMORY, bytes - size_);

  const size_t more = whole_pages(std::max<size_t>(bytes - size_, 1));
  CUmemGenericAllocationHandle memory = 0;
  check_allocation(cu().cuMemCreate(&memory, more, &properties, 0), more);
  const CUresult mapped = cu().cuMemMap(start_ + size_, more, 0, memory, 0);
  cu().cuMemRelease(memory);  // The mapping keeps it.
  check_allocation(mapped, more);
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  const CUresult opened = cu().cuMemSetAccess(start_ + size_, more, &access, 1);
  if (opened != CUDA_SUCCESS) cu().cuMemUnmap(start_ + size_, more);
  check_allocation(opened, more);
  mappings_.push_back(more);
  size_ += more;
  return start_;
}

Workspace::Workspace(Device& device)
    : device_(device), arena_(device), status_(device.status_word()) {
  const Device::Scope scope(device_);
  CUstream stream = nullptr;
  check(cu().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  stream_ = device_.own(stream, cu().cuStreamDestroy);
  finished_ = make_event(CU_EVENT_DISABLE_TIMING);
}

Workspace::~Workspace() {
  const Device::Scope scope(device_);
  cu().cuEventSynchronize(finished_.get());
  cu().cuStreamSynchronize(stream_.get());
}

Workspace::Event Workspace::make_event(unsigned flags) const {
  CUevent event = nullptr;
  check(cu().cuEventCreate(&event, flags), "create an event");
  return device_.own(event, cu().cuEventDestroy);
}

void Workspace::enter(Stream stream) {
  is_capturing_ = false;
  if (stream == stream_.get() && last_was_own_) return;
  const Device::Scope scope(device_);
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  check(cu().cuStreamIsCapturing(static_cast<CUstream>(stream), &capture), "use the stream");
  is_capturing_ = capture != CU_STREAM_CAPTURE_STATUS_NONE;
  if (is_capturing_) return;
  if (last_was_own_) check(cu().cuEventRecord(finished_.get(), stream_.get()), "record an event");
  check(cu().cuStreamWaitEvent(static_cast<CUstream>(stream), finished_.get(), 0),
        "use the stream");
}

void Workspace::leave(Stream stream) noexcept {
  if (is_capturing_) return;
  last_was_own_ = stream == stream_.get();
  if (last_was_own_) return;
  const Device::Scope scope(device_);
  cu().cuEventRecord(finished_.get(), static_cast<CUstream>(stream));
}

void Workspace::copy(void* to, const void* from, size_t bytes, Stream stream) {
  if (bytes == 0) return;
  const Device::Scope scope(device_);
  check(cu().cuMemcpyAsync(address_of(to), address_of(from), bytes, static_cast<CUstream>(stream)),
        "copy a tensor");
}

void Workspace::wait(Stream stream) {
  if (is_capturing_ && stream != stream_.get()) {
    fail(
        "This call must wait for the GPU, so it can't be captured in a CUDA graph. `stoker "
        "inspect` lists where an engine waits.");
  }
  const Device::Scope scope(device_);
  check(cu().cuStreamSynchronize(static_cast<CUstream>(stream)), "finish a run");
}

void Workspace::check_status() {
  if (!status_) return;
  const std::atomic_ref status(*status_);
  if (status.load(std::memory_order_relaxed) != 0) throw Error(faults_.explain(status.exchange(0)));
}

std::vector<double> Workspace::time(int count, const std::function<void()>& enqueue) {
  const Device::Scope scope(device_);
  while (timers_.size() <= count) timers_.push_back(make_event(CU_EVENT_DEFAULT));
  // The first run only keeps the GPU busy while the host queues the next.
  for (int run = 0; run <= count; ++run) {
    enqueue();
    check(cu().cuEventRecord(timers_[run].get(), stream_.get()), "record an event");
  }
  wait(stream());
  std::vector<double> seconds;
  for (int run = 0; run < count; ++run) {
    float milliseconds = 0;
    check(cu().cuEventElapsedTime(&milliseconds, timers_[run].get(), timers_[run + 1].get()),
          "read a timer");
    seconds.push_back(milliseconds * 1e-3);
  }
  return seconds;
}

}  // namespace stoker::cuda
