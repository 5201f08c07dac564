#include "engine/devices.h"

#include <charconv>

#include "base/error.h"
#include "base/log.h"
#include "cpu/backend.h"
#include "cuda/backend.h"
#include "stoker/calibration.h"

namespace stoker {
namespace engine {
namespace {

/// The N of "cuda:N", or nothing for any GPU.
std::optional<int> requested_gpu(std::string_view device) {
  if (device.empty() || device == "cuda") return std::nullopt;
  if (constexpr std::string_view kPrefix = "cuda:"; device.starts_with(kPrefix)) {
    int index = 0;
    const auto [end, error] = std::from_chars(device.begin() + kPrefix.size(), device.end(), index);
    if (error == std::errc{} && end == device.end() && index >= 0) return index;
  }
  fail("'{}' is not a device. Use cpu, cuda or cuda:N.", device);
}

Device open_cpu(const LoadOptions& options, Precision precision) {
  if (!options.target.empty())
    fail("The target {} is a GPU, but the device is cpu.", options.target);
  return {"cpu", cpu::make_backend(precision, options.threads)};
}

}  // namespace

Device open_device(const LoadOptions& options, Precision precision) {
  if (options.threads < 0) fail("The number of threads can't be {}.", options.threads);
  if (options.device == "cpu") return open_cpu(options, precision);

  const std::optional<int> requested = requested_gpu(options.device);
  const int count = cuda::device_count();
  if (count == 0 && !options.target.empty()) {
    return {"cuda", cuda::make_backend({std::nullopt, precision, options.target})};
  }
  if (count == 0 && options.device.empty()) {
    log(Severity::info, "There is no GPU, so the CPU is used.");
    return open_cpu(options, precision);
  }
  if (count == 0) fail("There is no NVIDIA GPU or no driver for it. Use the device cpu.");
  const int index = requested ? *requested : cuda::current_device();
  if (index >= count) fail("There is no cuda:{}. The last GPU is cuda:{}.", index, count - 1);
  return {fmt::format("cuda:{}", index), cuda::make_backend({index, precision, options.target})};
}

}  // namespace engine

Tensor copy_to_host(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  const LoadOptions place{.device = gpu_bytes_at(tensor.data()) ? "cuda" : "cpu", .threads = 1};
  const engine::Device device = engine::open_device(place, Precision::fp32);
  const std::unique_ptr<program::Workspace> workspace = device.backend->make_workspace();
  workspace->enter(nullptr);
  workspace->copy(copy.data(), tensor.data(), tensor.bytes(), nullptr);
  workspace->leave(nullptr);
  workspace->wait(nullptr);
  return copy;
}

int gpu_count() { return cuda::device_count(); }
std::optional<size_t> gpu_bytes_at(const void* address) { return cuda::bytes_at(address); }
std::string_view version() { return STOKER_VERSION; }

}  // namespace stoker
