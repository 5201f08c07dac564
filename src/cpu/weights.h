#pragma once

#include <map>
#include <mutex>

#include "cpu/onednn.h"
#include "program/program.h"

namespace stoker::cpu {

/// An engine's constants and their packed forms, each held once. Threads may share it.
class Weights {
 public:
  /// Points each of the program's constants at the first bytes seen with its contents.
  void share(program::Program& program);

  /// The packed forms of what `view` selects from a shared constant. Equal selections have equal
  /// numbers.
  PackedWeights& packed(const Bytes& constant, std::vector<int64_t> view);

 private:
  std::mutex mutex_;
  std::map<std::string, Bytes> constants_;
  std::map<std::pair<const void*, std::vector<int64_t>>, PackedWeights> packed_;
};

}  // namespace stoker::cpu
