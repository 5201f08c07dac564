#pragma once

#include "cuda/families/product.h"

namespace stoker::cuda {

/// A product whose input the copy engine can read.
struct WgmmaSource {
  WeightedProduct product;
  /// The input in memory: a matrix, or a convolution's four axes.
  Shape shape;
  program::Access access;
  /// What the input goes through on the way to the tensor cores, with the load above as its anchor.
  std::optional<program::Expression> prologue;

  static std::optional<WgmmaSource> of(const Site& site, const program::Stage& stage);

  bool is_grouped() const { return product.conv != nullptr && product.conv->groups > 1; }
  /// Grouped convolutions run as dense ones over blocks of this many channels.
  int64_t block_channels() const;
  int64_t tap_steps(int row_bytes) const;
  int64_t steps(int row_bytes) const { return product.taps * tap_steps(row_bytes); }

  /// Declares `p.NAME_source()`, for boxes of so many rows of input and of weights.
  void write(KernelWriter& writer, std::string_view name, int row_bytes, int rows,
             int columns) const;
};

/// The stages that the Hopper product runs: one product or the sum of two, and before and after it
/// the sums that stand in for a norm.
struct WgmmaProblem {
  std::vector<WgmmaSource> sources;
  program::Expression epilogue;
  const program::Stage *moments_in = nullptr, *moments_out = nullptr;
  /// The depth of one step.
  int row_bytes;

  static std::optional<WgmmaProblem> of(const Site& site);
  const WeightedProduct& product() const { return sources.back().product; }
  int64_t steps() const;
};

}  // namespace stoker::cuda
