#include <algorithm>
#include <array>

#include "base/math.h"
#include "cuda/families/pooled_conv.h"

namespace stoker::cuda {
namespace {

/// Past this depth, a warp's chain of instructions is longer than a split product's.
constexpr int64_t kMostChunks = 80;

struct Problem : PooledConv {
  /// Pixels of at most 4 channels go two to 16 bytes where the stride keeps windows aligned.
  int64_t padded_channels, pixel_pitch, row_chunks, weight_pitch;

  int64_t depth_steps() const { return ceil_div(window().size[0] * row_chunks, 2); }
};

/// A block's final results, and what follows from them.
struct Tile {
  Tile(const Problem& problem, std::array<int64_t, 2> size, int64_t columns)
      : size(size), columns(columns) {
    for (const int axis : {0, 1}) {
      conv[axis] = (size[axis] - 1) * problem.pool.stride[axis] + problem.pool.size[axis];
      const int64_t taps = axis == 1 && problem.padded_channels == 4 ? 2 * problem.row_chunks
                                                                     : problem.window().size[axis];
      patch[axis] = (conv[axis] - 1) * problem.window().stride[axis] +
                    (taps - 1) * problem.window().dilation[axis] + 1;
      counts[axis] = ir::ceil_div(problem.final_shape()[axis + 1], size[axis]);
    }
    const int64_t pixels = conv[0] * conv[1];
    blocks = pixels > 128 ? 2 : 1;
    const int64_t units = ceil_div(pixels, 16 * blocks);
    rounds = ceil_div(units, 10);
    warps = std::max<int64_t>(ceil_div(units, rounds), 4);
    shared_bytes = columns * problem.weight_pitch + patch[0] * patch[1] * problem.pixel_pitch +
                   (problem.pooled != nullptr ? pixels * (2 * columns + 16) : 0);
    total = problem.final_shape()[0] * counts[0] * counts[1];
    column_tiles = ceil_div(problem.product.columns, columns);
  }

  int64_t resident(const Target& target) const {
    const int64_t ahead = ceil_div(patch[0] * patch[1], 32 * warps);
    const int64_t fetched = ahead <= 6 ? 3 * ahead : 0;
    const int64_t by_registers = 512 / round_up(blocks * columns / 2 + fetched + 48, 8) * 4 / warps;
    return std::max<int64_t>(std::min(target.shared_bytes / (shared_bytes + 1024), by_registers),
                             1);
  }

  std::array<int64_t, 2> size, conv, patch;
  std::array<Dim, 2> counts;
  Dim total;
  int64_t columns, column_tiles, blocks, rounds, warps, shared_bytes;
};

std::optional<Problem> problem_of(const Site& site) {
  std::optional<PooledConv> conv = PooledConv::of(site);
  if (!conv) return std::nullopt;
  Problem problem{std::move(*conv)};
  const ir::Window& window = problem.window();
  const bool pairs =
      problem.product.channels <= 4 && window.stride[1] % 2 == 0 && window.dilation[1] == 1;
  problem.padded_channels = pairs ? 4 : round_up(problem.product.channels, 8);
  // An odd number of 16-byte chunks keeps ldmatrix's eight rows in different banks.
  problem.pixel_pitch = pairs ? 8 : (problem.padded_channels / 8 | 1) * 16;
  problem.row_chunks = ceil_div(window.size[1] * problem.padded_channels, 8);
  problem.weight_pitch = problem.depth_steps() * 32 + 16;
  if (2 * problem.depth_steps() > kMostChunks) return std::nullopt;
  return problem;
}

Kernel generate(const Site& site, const Problem& problem, const Tile& tile) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const WeightedProduct& product = problem.product;
  problem.write(writer);
  for (const int axis : {0, 1}) {
    const std::string letter = axis == 0 ? "Y" : "X";
    writer.constant("kTile" + letter, tile.size[axis]);
    writer.constant("kConv" + letter, tile.conv[axis]);
    writer.constant("kPatch" + letter, tile.patch[axis]);
    writer.divisor(tile.counts[axis], axis == 0 ? "tile_rows" : "row_tiles");
  }

  writer.constant("kTileN", tile.columns);
  writer.constant("kBlocks", tile.blocks);
  writer.constant("kPaddedChannels", problem.padded_channels);
  writer.constant("kPixelPitch", problem.pixel_pitch);
  writer.constant("kRowChunks", problem.row_chunks);
  writer.constant("kWeightPitch", problem.weight_pitch);
  const int64_t resident = tile.resident(site.target());
  const Dim stride =
      min(tile.total,
          std::max<int64_t>(resident * site.target().multiprocessors / tile.column_tiles, 1));

  writer.integer(tile.total, "tiles");
  writer.integer(stride, "tile_stride");
  writer.divisor(tile.column_tiles, "column_tiles");

  Weights weights = product.as_rows(round_up(product.columns, 64), problem.weight_pitch / 2,
                                    problem.padded_channels);
  weights.packed_strides[1] = problem.row_chunks * 8;
  weights.interleave_rows = true;
  writer.weights(std::move(weights), "weights");

  const std::vector<int> runs = {1, 1, 1, 1};
  write_functor(
      writer, "In",
      product.arithmetic.operand(product.input(), runs,
                                 static_cast<int>(std::min<int64_t>(problem.padded_channels, 8))));
  Functor out{product.stage->epilogue, runs, 8};
  if (problem.pooled != nullptr)
    out.result = handed_term(*product.stage, problem.pooled->operands[0]);
  write_functor(writer, "Out", std::move(out));
  return writer.finish("conv_patch.cuh",
                       fmt::format("PatchConv<In, Out, {}, Params>::run(p)",
                                   problem.pooled != nullptr ? "Pooled" : "None"),
                       {.blocks = stride * tile.column_tiles,
                        .threads = static_cast<int>(32 * tile.warps),
                        .shared_bytes = static_cast<int>(tile.shared_bytes),
                        .resident = static_cast<int>(resident)});
}

double cost(const Site& site, const Problem& problem, const Tile& tile) {
  const int64_t units = ceil_div(tile.conv[0] * tile.conv[1], 16 * tile.blocks);
  const int64_t matrices = problem.depth_steps() * (tile.blocks + tile.columns / 16);
  const int64_t loading =
      tile.patch[0] * tile.patch[1] * std::max<int64_t>(problem.padded_channels, 16) / 24;
  const int64_t work = units * (4 * matrices + tile.blocks * tile.columns) + loading + 100;
  const int64_t latency =
      900 + tile.rounds * (16 * matrices + 4 * tile.blocks * tile.columns) + loading;
  const int64_t each =
      ceil_div(site.typical(tile.total) * tile.column_tiles, site.target().multiprocessors);
  return static_cast<double>(
      std::max(each * work + latency / 2, ceil_div(each, tile.resident(site.target())) * latency));
}

}  // namespace

void offer_patch_conv(const Site& site, Choices& choices) {
  const std::optional<Problem> problem = problem_of(site);
  if (!problem) return;
  static constexpr std::array<std::array<int64_t, 2>, 14> kSizes = {{{2, 2},
                                                                     {2, 4},
                                                                     {4, 4},
                                                                     {4, 7},
                                                                     {4, 8},
                                                                     {7, 8},
                                                                     {8, 8},
                                                                     {7, 14},
                                                                     {8, 14},
                                                                     {8, 16},
                                                                     {14, 16},
                                                                     {16, 16},
                                                                     {1, 64},
                                                                     {1, 256}}};
  for (const int64_t columns : {32, 64}) {
    for (const std::array<int64_t, 2>& size : kSizes) {
      const Tile tile(*problem, size, columns);
      if (columns - 32 >= problem->product.columns ||
          tile.shared_bytes > site.target().shared_bytes)
        continue;
      choices.push_back({fmt::format("patch {}x{}x{}", size[0], size[1], columns),
                         cost(site, *problem, tile),
                         [=] { return generate(site, *problem, tile); }});
    }
  }
}

}  // namespace stoker::cuda
