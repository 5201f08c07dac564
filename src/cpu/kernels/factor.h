#pragma once

#include "cpu/kernels/kernel.h"

namespace stoker::cpu {

/// A stack of matrices [..., rows, columns] as `multiply`'s right operand, which is read along
/// whichever axis is dense.
class Factor {
 public:
  Factor(const Binding& binding, const program::Expression& operand);

  /// Some columns of one matrix.
  Matrix read(Worker& worker, int64_t matrix, const Range& columns) const;

 private:
  int64_t rows_, columns_;
  bool transposed_;
  Evaluator values_;
};

/// An expression with its last two axes exchanged.
program::Expression flipped(program::Expression expression);

}  // namespace stoker::cpu
