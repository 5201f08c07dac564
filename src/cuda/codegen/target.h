#pragma once

#include <string>

namespace stoker::cuda {

/// All that code generation knows of a GPU.
struct Target {
  /// Such as 90 for compute capability 9.0.
  int architecture = 0;
  /// Whether the code may use sm_90a's wgmma.
  bool has_wgmma = false;
  int multiprocessors = 0;
  /// The most that one block may have.
  int shared_bytes = 0;
  /// The code is for an older GPU than the one at hand, whose driver finishes compiling it.
  bool as_ptx = false;

  /// A typical GPU of an architecture such as "sm_80" or "sm_90a".
  static Target named(const std::string& name);
  std::string name() const;

  bool has_dependent_launch() const { return architecture >= 90; }
};

}  // namespace stoker::cuda
