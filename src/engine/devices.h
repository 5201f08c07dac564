#pragma once

#include <mutex>

#include "program/backend.h"
#include "stoker/engine.h"

namespace stoker::engine {

/// The back end that the user's options mean.
struct Device {
  /// "cpu", "cuda:N", or "cuda" for a target that this machine lacks.
  std::string label;
  std::unique_ptr<program::Backend> backend;
  /// Held while the back end compiles or saves once threads share it.
  std::unique_ptr<std::mutex> compiling = std::make_unique<std::mutex>();

  bool is_cpu() const { return label == "cpu"; }
  bool is_present() const { return label != "cuda"; }
};

Device open_device(const LoadOptions& options, Precision precision);

}  // namespace stoker::engine
