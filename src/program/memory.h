#pragma once

#include "program/program.h"

namespace stoker::program {

/// Shares one arena among a program's scratch buffers. Which buffers share is settled once, from
/// the steps' dependencies; offsets follow the actual sizes at each bind.
class MemoryPlan {
 public:
  static constexpr size_t kAlignment = 256;

  explicit MemoryPlan(const Program& program);

  struct Layout {
    /// Bytes from the arena's start, by BufferId. Only scratch buffers have one.
    std::vector<size_t> offsets;
    size_t bytes = 0;
  };
  Layout layout(const Program& program, const ir::Sizes& sizes) const;

 private:
  std::vector<std::vector<BufferId>> slots_;
};

}  // namespace stoker::program
