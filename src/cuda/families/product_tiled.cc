#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/math.h"
#include "cuda/codegen/window.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

struct Tile {
  int rows, columns, warps, warps_down;
  /// How many blocks should share a multiprocessor, if sums have 32 bits.
  int resident;
};
constexpr std::array<Tile, 6> kTiles = {{{128, 128, 8, 2, 1},
                                         {128, 64, 4, 2, 3},
                                         {64, 128, 4, 1, 3},
                                         {128, 32, 4, 4, 3},
                                         {64, 64, 4, 2, 4},
                                         {32, 32, 2, 2, 4}}};

/// Any MatMul or Conv as a batch of matrix products. A convolution's batch is its groups.
struct Problem {
  Problem(const Site& site, const program::Stage& stage)
      : stage(&stage),
        conv(stage.as<ir::Conv>()),
        weighted(WeightedProduct::of(site, stage)),
        arithmetic(Arithmetic::of(site.settings, stage)) {
    const std::span<const Dim> shape = result_shape(stage);
    const std::span<const Dim> right = stage.operands[1].shape;
    if (weighted && weighted->conv == nullptr) conv = nullptr;
    batch_axes = conv == nullptr && !weighted ? static_cast<int>(right.size()) - 2 : 0;
    batches = conv != nullptr ? Dim(conv->groups) : ir::product(shape.first(batch_axes));
    rows = ir::product(shape.subspan(batch_axes, shape.size() - 1 - batch_axes));
    columns = conv != nullptr ? ir::floor_div(shape.back(), conv->groups) : shape.back();
    depth = conv != nullptr ? ir::product(right.subspan(1)) : stage.operands[0].shape.back();
  }

  int vector() const { return 16 / static_cast<int>(size_of(arithmetic.element)); }

  const program::Stage* stage;
  const ir::Conv* conv;
  std::optional<WeightedProduct> weighted;
  Arithmetic arithmetic;
  int batch_axes;
  Dim batches, rows, columns, depth;
};

/// The same expression with an axis split into groups, which strides always allow.
program::Expression by_groups(const program::Expression& code, size_t axis, int64_t groups) {
  Shape shape = code.shape;
  shape[axis] = ir::floor_div(shape[axis], groups);
  shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), groups);
  return program::reshaped(code, shape).value();
}

/// Writes a MatMul's operand so that its vectors run along memory. Returns whether that swapped its
/// last two axes.
bool write_matrix(KernelWriter& writer, std::string_view name, const Problem& problem,
                  program::Expression code) {
  const int rank = static_cast<int>(code.shape.size());
  const std::vector<const program::Affine*> indices = std::as_const(code).indices();
  const bool swaps = rank == problem.batch_axes + 2 && !indices.empty() &&
                     indices[0]->strides[rank - 2] == 1 && indices[0]->strides[rank - 1] != 1;
  if (swaps) {
    ir::Axes order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank - 1], order[rank - 2]);
    code = program::transposed(std::move(code), order);
  }
  write_functor(
      writer, name,
      problem.arithmetic.operand(code, {problem.batch_axes, rank - 1 - problem.batch_axes, 1},
                                 std::min(problem.vector(), 8)));
  return swaps;
}

std::string write_left(KernelWriter& writer, const Problem& problem) {
  const program::Expression& input = problem.stage->operands[0];
  if (problem.conv == nullptr) {
    writer.constant("kLeftTransposed", write_matrix(writer, "Left", problem, input));
    return "MatrixRows<Left>";
  }
  const Dim& channels = problem.stage->operands[1].shape.back();
  writer.constant("kLeftTransposed", false);
  writer.divisor(channels, "group_channels");
  write_window(writer, problem.conv->window, problem.conv->spread, input.shape,
               result_shape(*problem.stage));
  write_functor(
      writer, "Left",
      problem.arithmetic.operand(input, std::vector<int>(input.shape.size(), 1),
                                 dividing_width(channels, std::min(problem.vector(), 8))));
  return "WindowRows<Window, Left>";
}

std::string write_right(KernelWriter& writer, const Problem& problem) {
  const program::Expression& right = problem.stage->operands[1];
  if (const std::optional<WeightedProduct>& product = problem.weighted) {
    const int64_t pitch = round_up(problem.depth.value(), problem.vector());
    writer.constant("kRightTransposed", false);
    writer.integer(pitch, "weight_pitch");
    writer.weights(product->as_rows(product->columns, pitch, product->channels), "weights");
    return "MatrixRows<PackedRows<Params::Element, Index>>";
  }
  if (problem.conv != nullptr) {
    writer.constant("kRightTransposed", false);
    write_functor(writer, "Right",
                  problem.arithmetic.operand(
                      by_groups(right, 0, problem.conv->groups),
                      {1, 1, static_cast<int>(right.shape.size()) - 1},
                      dividing_width(right.shape.back(), std::min(problem.vector(), 8))));
  } else {
    writer.constant("kRightTransposed", !write_matrix(writer, "Right", problem, right));
  }
  return "MatrixRows<Right>";
}

/// Whether operands come as whole vectors, which take few registers on their way.
bool is_plain(const Problem& problem) {
  return problem.stage->operands[0].plain() != nullptr &&
         (problem.conv == nullptr ||
          problem.stage->operands[1].shape.back().is_multiple_of(problem.vector()));
}

int row_bytes(const Site& site, const Problem& problem, const Tile& tile) {
  const bool fits = 2 * (tile.rows + tile.columns) * (128 + 16) <= site.target().shared_bytes / 2;
  const bool gathers = problem.conv != nullptr &&
                       !problem.stage->operands[1].shape.back().is_multiple_of(problem.vector());
  const bool is_deep = site.typical(problem.depth) >= int64_t{16} * problem.vector();
  return problem.arithmetic.on_tensor_cores && fits && is_deep && !gathers &&
                 tile.rows + tile.columns <= 128
             ? 128
             : 64;
}

Kernel generate(const Site& site, const Problem& problem, const Tile& tile) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const int bytes = row_bytes(site, problem, tile);
  const Dim row_tiles = ir::ceil_div(problem.rows, tile.rows);
  const Dim column_tiles = ir::ceil_div(problem.columns, tile.columns);
  writer.alias("Element", storage_name(problem.arithmetic.element));
  writer.alias("Sum", problem.arithmetic.sum_name());
  writer.alias("Operand", problem.arithmetic.operand_name());
  writer.constant("kTileM", tile.rows);
  writer.constant("kTileN", tile.columns);

  writer.constant("kWarpsM", tile.warps_down);
  writer.constant("kGrouped", problem.conv != nullptr);
  writer.integer(problem.rows, "rows");
  writer.integer(problem.columns, "columns");
  writer.integer(problem.depth, "depth");
  const int64_t parts = problem.stage->parts;
  const int tile_depth = bytes / 16 * problem.vector();
  writer.integer(ir::ceil_div(problem.depth, parts * tile_depth) * tile_depth, "part_depth");
  writer.divisor(parts, "parts");
  writer.constant("kTileK", tile_depth);
  writer.divisor(row_tiles, "row_tiles");
  writer.divisor(column_tiles, "column_tiles");
  const std::string left = write_left(writer, problem);
  const std::string right = write_right(writer, problem);
  const program::Expression& epilogue = problem.stage->epilogue;
  const int split = parts > 1 ? 1 : 0;
  const int leading = static_cast<int>(result_shape(*problem.stage).size()) - 1;
  write_functor(
      writer, "Out",
      problem.conv != nullptr
          ? Functor{by_groups(epilogue, split + leading, problem.conv->groups),
                    {split, leading, 1, 1},
                    8}
          : Functor{epilogue, {split, problem.batch_axes, leading - problem.batch_axes, 1}, 8});
  // Each line of a tile in shared memory has 16 bytes to spare.
  const int lines = problem.arithmetic.on_tensor_cores ? tile.rows + tile.columns : 2 * tile_depth;
  const int stage_bytes = (tile.rows + tile.columns) * bytes + 16 * lines;
  return writer.finish(
      "product_tiled.cuh", fmt::format("product_tiled<{}, {}, Out>(p)", left, right),
      {parts * problem.batches * row_tiles * column_tiles, 32 * tile.warps, 2 * stage_bytes, 1,
       size_of(problem.arithmetic.element) <= 4 && is_plain(problem) ? tile.resident : 1});
}

double cost(const Site& site, const Problem& problem, const Tile& tile) {
  const int64_t blocks = problem.stage->parts * site.typical(problem.batches) *
                         ceil_div(site.typical(problem.rows), tile.rows) *
                         ceil_div(site.typical(problem.columns), tile.columns);
  const double multiplying =
      tile.rows * tile.columns / (problem.arithmetic.on_tensor_cores ? 1024.0 : 96.0);
  const double loading = (tile.rows + tile.columns) / (2.0 * problem.vector());
  const double waves = static_cast<double>(ceil_div(blocks, site.target().multiprocessors));
  return static_cast<double>(ceil_div(site.typical(problem.depth), problem.stage->parts) + 32) *
         (waves * (multiplying + loading) + 8);
}

}  // namespace

void offer_tiled_product(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || (stage->as<ir::MatMul>() == nullptr && stage->as<ir::Conv>() == nullptr))
    return;
  const Problem problem(site, *stage);
  for (const Tile& tile : kTiles) {
    if (size_of(problem.arithmetic.element) == 8 && tile.rows * tile.columns > 64 * 64) continue;
    choices.push_back({fmt::format("{} {}x{}", problem.arithmetic.on_tensor_cores ? "mma" : "fma",
                                   tile.rows, tile.columns),
                       cost(site, problem, tile), [=] { return generate(site, problem, tile); }});
  }
}

}  // namespace stoker::cuda
