#pragma once

#include "cuda/families/families.h"

namespace stoker::cuda {

/// How a product's operands reach the multipliers.
struct Arithmetic {
  /// The type in which the left one is held.
  DataType element;
  bool on_tensor_cores;

  static Arithmetic of(const Settings& settings, DataType logical);
  /// Wide operands are multiplied in TF32, which has FP16's precision and FP32's range.
  static Arithmetic of(Settings settings, const program::Stage& stage);
  bool is_half() const { return on_tensor_cores && stoker::is_half(element); }
  DataType right() const { return is_8_bit(element) ? DataType::int8 : element; }
  /// The device type of the sums.
  std::string_view sum_name() const {
    return value_name(is_8_bit(element) ? DataType::int32 : element);
  }
  /// The device type that picks the instruction.
  std::string_view operand_name() const;
  /// The functor through which a kernel reads an operand.
  Functor operand(program::Expression code, std::vector<int> runs, int width) const {
    return {.expression = std::move(code),
            .runs = std::move(runs),
            .width = width,
            .rounded_to = element};
  }
};

/// A gated product's columns come from its two halves in turn, this many at a time.
inline constexpr int kGatedWidth = 4;

/// A MatMul by a constant matrix, or a Conv with constant weights.
struct WeightedProduct {
  const program::Stage* stage;
  /// Null for a MatMul, and for a convolution that is one: 1 x 1 with no stride, padding or groups.
  const ir::Conv* conv;
  Arithmetic arithmetic;
  /// A view as [columns, window..., channels], in the arithmetic's type. The layout is not set.
  Weights weights;
  Dim rows;
  int64_t columns, taps, channels;

  static std::optional<WeightedProduct> of(const Site& site, const program::Stage& stage);
  const program::Expression& input() const { return stage->operands[0]; }
  /// A convolution with two spatial axes that is not transposed.
  bool is_planar() const;
  /// Runs that index a tensor of the result's rank by (row, column).
  std::vector<int> matrix_runs() const { return {static_cast<int>(input().shape.size()) - 1, 1}; }
  /// The weights in `rows` rows of `pitch`, with taps `tap_pitch` apart.
  Weights as_rows(int64_t rows, int64_t pitch, int64_t tap_pitch) const;
};

}  // namespace stoker::cuda
