#pragma once

#include "cuda/families/product.h"

namespace stoker::cuda {

/// A convolution of stride 1 can take its padded images as one long row of pixels. Every tap of a
/// tile then reads the same pixels, shifted, so they are loaded once. Results on the padding are
/// dropped.
struct Halo {
  /// A padded image's size. Neighbouring rows and images share their padding.
  int64_t width;
  Dim height;
  /// How many pixels the last tap lies past the first.
  int64_t reach;
};

/// How a product's operands are cut into steps and packed.
struct Feeding {
  /// The depth of one step.
  int row_bytes;
  std::optional<Halo> halo;
  /// Results that can't be stored as vectors stay as the tensor cores deal them out, which keeps a
  /// warp's stores together.
  bool is_paired;
  /// How many results of a row a lane finishes at once.
  int width = 8;
};

/// A product whose input the copy engine can read.
struct WgmmaSource {
  WeightedProduct product;
  /// The input in memory: a matrix, or a convolution's four or five axes.
  Shape shape;
  program::Access access;
  /// What the input goes through on the way to the tensor cores, with the load above as its anchor.
  std::optional<program::Expression> prologue;

  static std::optional<WgmmaSource> of(const Site& site, const program::Stage& stage);

  /// Whether floats are multiplied in full, as three pieces of bfloat16 each.
  bool is_in_pieces() const { return !product.arithmetic.on_tensor_cores; }
  bool is_grouped() const { return product.conv != nullptr && product.conv->groups > 1; }
  /// Grouped convolutions run as dense ones over blocks of this many channels.
  int64_t block_channels() const;
  /// 1 if a convolution has a spatial axis before a plane's two, and else 0. Then its taps on that.
  int first_in_plane() const { return shape.size() == 5 ? 1 : 0; }
  int64_t plane_taps() const { return first_in_plane() > 0 ? product.conv->window.size[0] : 1; }
  int64_t tap_steps(int row_bytes) const;
  int64_t steps(const Feeding& feeding) const {
    return (feeding.halo ? plane_taps() : product.taps) * tap_steps(feeding.row_bytes);
  }

  /// Declares `p.NAME_source()`, for boxes of so many rows of input and of weights.
  void write(KernelWriter& writer, std::string_view name, const Feeding& feeding, int rows,
             int columns) const;
};

/// More work that a block does with a tile's results while it has them.
struct Sequel {
  /// For a choice's name, and the header that has its device code.
  std::string name, header;
  /// Declares what it needs, and returns the type that finishes a tile.
  std::function<std::string(KernelWriter&)> write;
  /// The one width of tile that it takes.
  int columns;
  /// What it needs: a thread's registers, shared memory for a row, and stages after the product's.
  int registers;
  int64_t row_bytes = 0, steps = 0, step_bytes = 0;
  /// What its functors take if weights are staged.
  int64_t staged_bytes = 0;
  /// Its cycles for a block of 64 rows.
  double cost;

  /// Tiles that have one sequence's rows, and three slices of columns.
  struct Heads {
    int64_t rows, count, column_step, slice_step;
  };
  std::optional<Heads> heads;
};

/// The stages that the Hopper product runs: one product, the sum of two or a gated one, and before
/// and after it the sums that stand in for a norm.
struct WgmmaProblem {
  std::vector<WgmmaSource> sources;
  program::Expression epilogue;
  /// The term of it that the next stage takes.
  std::optional<program::TermId> result;
  const program::Stage *moments_in = nullptr, *moments_out = nullptr;
  /// Whether the epilogue takes the product's columns in pairs.
  bool is_gated = false;
  Feeding feeding;

  std::optional<Sequel> sequel;

  static std::optional<WgmmaProblem> of(const Site& site) { return of(site, site.step.stages); }
  static std::optional<WgmmaProblem> of(const Site& site, std::span<const program::Stage> stages);
  /// The same with a halo, and steps of this depth.
  std::optional<WgmmaProblem> with_halo(int row_bytes) const;
  int group_columns() const { return 4 * feeding.width; }
  /// The bytes that one step takes of a column's weights.
  int64_t weight_bytes() const;
  /// The rows that are multiplied, and the taps in one step.
  Dim rows() const;
  int64_t step_taps() const { return feeding.halo ? product().taps / sources[0].plane_taps() : 1; }
  const WeightedProduct& product() const { return sources.back().product; }
  int64_t steps() const;
  const Sequel::Heads* heads() const { return sequel && sequel->heads ? &*sequel->heads : nullptr; }
};

/// The registers that an epilogue's loads take for a group of columns, in so many blocks of rows.
struct FetchedRegisters {
  int inputs = 0, weights = 0;
};
FetchedRegisters fetched_registers(const Site& site, const program::Expression& epilogue, int width,
                                   int blocks);

/// How many results of a row a lane should finish at once, and 0 if they can't be stored as
/// vectors.
int lane_width(const Site& site, const program::Expression& epilogue);

/// Offers each way to run a problem.
void offer_wgmma(const Site& site, const WgmmaProblem& plain, Choices& choices);

}  // namespace stoker::cuda
