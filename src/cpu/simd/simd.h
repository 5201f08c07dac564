#pragma once

#include <limits>

#include "cpu/matrix.h"
#include "ir/ops.h"

// Loops over float32, each compiled for several instruction sets and chosen at run time. Matrices
// have dense rows unless a function says otherwise.

namespace stoker::cpu::simd {

inline constexpr size_t kMostOperands = 3;

/// Such as "AVX2".
std::string_view instruction_set();

/// Whether `map` computes `function` on this type. It takes int32 as that, and all else as float32,
/// with booleans as 0 and 1.
bool has_function(ir::Function function, DataType type);
/// Whether `map` takes one operand more than the function does, to add to the first.
bool takes_sum(ir::Function function);
/// An operand's column stride may also be 0. Only `out`'s shape counts, and it may be an operand.
void map(ir::Function function, std::span<const Matrix> operands, const Matrix& out);

/// min(max(x * scale + shift, low), high), times x if `gated`: a clip, a hard sigmoid or a hard
/// swish.
struct Ramp {
  float scale = 1, shift = -0.0F;
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  bool gated = false;
};
/// With matrices as `map` takes them.
void ramp(const Ramp& ramp, const Matrix& x, const Matrix& out);

/// Copies the rows of `from` to the columns of `to`, for any 32-bit type. It leaves out the last
/// few rows and columns, and returns the part of `from` that it did.
Tile transpose_most(const Matrix& from, const Matrix& to);
void round_to_bfloat16(const float* from, BFloat* to, int64_t count);
/// As Cast does, to int8 or uint8, and from those or int32.
void saturate_to_bytes(const float* from, void* to, DataType type, int64_t count);
void widen_integers(const void* from, DataType type, float* to, int64_t count);

/// What combining nothing gives.
float identity(ir::Combine combine);
/// Combines each row of `in` into its element of `out`.
void combine_across(ir::Combine combine, const Matrix& in, float* out);
/// Combines each column of `in` with its element of `start`, or of the identity if that is null.
void combine_down(ir::Combine combine, const Matrix& in, const float* start, float* out);

/// Combines the columns of `in` into row 0 of `out`, and so on for each row of `out` with `in`
/// moved on by `pitch` elements.
void combine_sliding(ir::Combine combine, const Matrix& in, int64_t pitch, const Matrix& out);

/// Of each row. `out` may be `in`.
void softmax(const Matrix& in, const Matrix& out, bool zero_masked_rows);
void normalize(const Matrix& in, const Matrix& out, float epsilon, bool center);

}  // namespace stoker::cpu::simd
