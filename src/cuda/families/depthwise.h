#pragma once

#include <span>

#include "cuda/families/product.h"

namespace stoker::cuda {

/// A two-dimensional depthwise convolution, and perhaps sums of its results: over parts of the
/// pixels, or as the moments of each pixel's runs of 32 channels.
struct Depthwise {
  /// A thread's results: rows, columns and channels.
  struct Tile {
    int rows, columns, width;
  };
  static constexpr int kThreads = 128;

  WeightedProduct product;
  const program::Stage *sums = nullptr, *moments = nullptr;

  static std::optional<Depthwise> of(const Site& site, std::span<const program::Stage> stages);
  /// The tiles whose work fits in a thread's registers.
  std::vector<Tile> tiles() const;

  const Shape& shape() const { return product.stage->epilogue.shape; }
  /// The inputs under so many results, along an axis or in all.
  int64_t span(int axis, int64_t results) const;
  int64_t inputs(const Tile& tile) const { return span(0, tile.rows) * span(1, tile.columns); }
  /// How many rows of those a thread has in flight.
  int64_t rows_ahead(const Tile& tile) const;
  int64_t registers(const Tile& tile) const;
  int64_t instructions(const Tile& tile) const;

  /// Writes what kernels/depthwise.cuh's tile needs, the functors `Out` and `Sums`, and how an
  /// image's `rows` by `columns` of work are shared among `parts`. Returns the name for `Sums`.
  std::string_view write(KernelWriter& writer, const Tile& tile, const Dim& rows,
                         const Dim& columns, const Dim& parts) const;

 private:
  Depthwise(WeightedProduct conv, int64_t input_bytes)
      : product(std::move(conv)), input_bytes_(input_bytes) {}

  int64_t input_bytes_;
};

}  // namespace stoker::cuda
