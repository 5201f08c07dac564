#pragma once

#include "cpu/matrix.h"
#include "ir/ops.h"

// Loops over float32, each compiled for several instruction sets and chosen at run time. Matrices
// have dense rows unless a function says otherwise.

namespace stoker::cpu::simd {

inline constexpr size_t kMostOperands = 3;

/// Such as "AVX2".
std::string_view instruction_set();

/// Whether `map` computes `function` on this type. It holds booleans as 0 and 1.
bool has_function(ir::Function function, DataType type);
/// Whether `map` takes one operand more than the function does, to add to the first.
bool takes_sum(ir::Function function);
/// An operand's column stride may also be 0. Only `out`'s shape counts, and it may be an operand.
void map(ir::Function function, std::span<const Matrix> operands, const Matrix& out);

/// What combining nothing gives.
float identity(ir::Combine combine);
/// Combines each row of `in` into its element of `out`.
void combine_across(ir::Combine combine, const Matrix& in, float* out);
/// Combines each column of `in` with its element of `start`, or of the identity if that is null.
void combine_down(ir::Combine combine, const Matrix& in, const float* start, float* out);

/// Of each row. `out` may be `in`.
void softmax(const Matrix& in, const Matrix& out, bool zero_masked_rows);
void normalize(const Matrix& in, const Matrix& out, float epsilon, bool center);

}  // namespace stoker::cpu::simd
