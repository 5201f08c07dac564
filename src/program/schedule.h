#pragma once

#include "program/program.h"

namespace stoker::program {

/// Puts the steps in an order in which they can run, as near their present one as may be, and drops
/// those without stages and the dependencies that others imply.
void schedule(std::vector<Step>& steps);

/// Which steps must finish before which.
class Precedence {
 public:
  /// The steps are in an order in which they can run.
  explicit Precedence(const std::vector<Step>& steps);
  bool precedes(int earlier, int later) const {
    return earlier < later && (ancestors_[later][earlier / 64] >> (earlier % 64) & 1) != 0;
  }

 private:
  std::vector<std::vector<uint64_t>> ancestors_;
};

}  // namespace stoker::program
