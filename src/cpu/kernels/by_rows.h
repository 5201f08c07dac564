#pragma once

#include "cpu/kernels/kernel.h"

namespace stoker::cpu {

/// An anchor that makes each row of its result from one row of each operand, by a plain loop.
struct RowWork {
  struct Operand {
    program::Expression values;
    DataType type;
  };
  /// One row of each tensor, and the scratch that was asked for.
  struct Row {
    std::span<const void* const> operands;
    void *result, *scratch;

    template <class T>
    const T* operand(int index) const {
      return static_cast<const T*>(operands[index]);
    }
  };

  std::string name;
  int64_t rows;
  std::vector<Operand> operands;
  DataType result_type;
  int64_t scratch_bytes;
  std::function<void(const Row&)> compute;
};

std::unique_ptr<Kernel> make_by_rows(const Binding& binding, const program::Stage& stage,
                                     RowWork work);

/// Whether float32 or int64 has all that a loop needs of this type's range and order.
bool has_row_type(DataType type);

/// Calls `visitor` with a zero of that type, and its DataType.
template <class Visitor>
RowWork visit_row_type(const program::Expression& operand, Visitor visitor) {
  if (is_float(operand.terms.back().type)) return visitor(float{}, DataType::float32);
  return visitor(int64_t{}, DataType::int64);
}

}  // namespace stoker::cpu
