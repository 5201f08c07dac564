#pragma once

#include "program/backend.h"

namespace stoker::cuda {

/// 0 without a driver or a GPU. Throws if a GPU is there but can't be used.
int device_count();

/// Whether NVRTC can be loaded.
bool has_compiler();

/// The calling thread's current device, or 0.
int current_device();

/// The device whose memory holds `address`, if any does. It never starts CUDA.
std::optional<int> device_of(const void* address);

/// The bytes from a device address to the end of its allocation. It never starts CUDA.
std::optional<size_t> bytes_at(const void* address);

struct Options {
  /// With none, `compile` generates and compiles kernels for `target`, and nothing can be bound.
  std::optional<int> device;
  Precision precision = Precision::fp32;
  /// Such as "sm_80" or "sm_90a". Empty is the device's own; an older one runs there as PTX.
  std::string target;
};

std::unique_ptr<program::Backend> make_backend(const Options& options);

}  // namespace stoker::cuda
