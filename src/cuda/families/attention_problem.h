#pragma once

#include "cuda/families/product.h"

namespace stoker::cuda {

/// An Attention stage, for the kernels that are built on kernels/online_softmax.cuh.
struct AttentionProblem {
  AttentionProblem(const Site& site, const program::Stage& stage);

  /// Whether each float is multiplied as two of TF32, which keep 22 of its bits.
  bool keeps_rest() const { return !arithmetic.on_tensor_cores; }
  bool is_biased() const { return stage->operands.size() == 4; }
  bool has_row_bias() const;
  Dim blocks(int tile) const {
    return stage->epilogue.shape[0] * heads * ir::ceil_div(queries, tile);
  }

  /// Declares what the softmax needs for tiles of so many keys, and returns its two functors'
  /// names.
  std::string write(KernelWriter& writer, int tile_keys) const;

  const program::Stage* stage;
  Arithmetic arithmetic;
  Dim heads, queries, keys;
  int key_size, value_size;
};

}  // namespace stoker::cuda
