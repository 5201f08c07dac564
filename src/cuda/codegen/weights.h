#pragma once

#include "program/program.h"

namespace stoker::cuda {

/// A strided view of a constant, and how a kernel wants it laid out.
struct Weights {
  ir::Literal source;
  int64_t offset = 0;
  std::vector<int64_t> shape, strides;

  DataType type = DataType::float32;
  /// Where each axis goes among `rows` rows of `pitch` elements. What is left over is zero.
  std::vector<int64_t> packed_strides;
  int64_t rows = 1, pitch = 0;
  /// Whether to reorder rows, or each row's elements, as kernels/fragments.cuh describes.
  bool interleave_rows = false, interleave_depth = false;
  /// How many adjacent rows a lane then has.
  int lane_width = 8;
  /// Whether each run of 32 floats becomes three runs of bfloat16, which add up to them.
  bool in_pieces = false;
  /// If not 0, each block of so many rows has 16 bytes of every row, then the next 16, and so on.
  int64_t block_rows = 0;

  /// A whole constant, unchanged.
  static Weights whole(const ir::Literal& source);
  /// An operand's view, if it is a constant of fixed shape. Its layout is still to be set.
  static std::optional<Weights> of(const program::Program& program,
                                   const program::Expression& operand);

  /// The same with zeros after the first axis, up to `extent`.
  Weights extended(int64_t extent) const;

  /// Names the view and the layout, but not the source.
  std::string layout_key() const;
  /// The view's elements, dense and in the source's type.
  Bytes dense() const;
  Bytes pack() const;
};

}  // namespace stoker::cuda
