#pragma once

#include "cuda/families/product.h"

namespace stoker::cuda {

/// A dense planar convolution in 16 bits, and the max pool after it if there is one.
struct PooledConv {
  WeightedProduct product;
  /// Null without a pool, whose window is then 1 x 1.
  const program::Stage* pooled;
  ir::Window pool;

  static std::optional<PooledConv> of(const Site& site);

  const ir::Window& window() const { return product.conv->window; }
  const Shape& final_shape() const {
    return (pooled != nullptr ? pooled : product.stage)->epilogue.shape;
  }
  /// Declares both windows, the sizes, and the functor `Pooled` if there is a pool.
  void write(KernelWriter& writer) const;
};

}  // namespace stoker::cuda
