#include <algorithm>
#include <array>
#include <bit>

#include "base/math.h"
#include "cuda/codegen/window.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

constexpr int kThreads = 128;

/// A thread's results: rows, columns and channels.
struct Tile {
  int rows, columns, width;
};
constexpr std::array<Tile, 14> kTiles = {{{1, 1, 2},
                                          {1, 1, 4},
                                          {1, 1, 8},
                                          {1, 2, 2},
                                          {1, 2, 4},
                                          {2, 2, 2},
                                          {2, 2, 4},
                                          {1, 4, 4},
                                          {2, 4, 2},
                                          {2, 4, 4},
                                          {1, 7, 2},
                                          {2, 7, 2},
                                          {4, 4, 2},
                                          {1, 7, 4}}};

/// How a tile's threads cover the results.
struct Cover {
  Cover(const Site& site, const WeightedProduct& product, const Tile& tile) {
    const Shape& shape = product.stage->epilogue.shape;
    row_tiles = ir::ceil_div(shape[2], tile.columns);
    tiles = ir::ceil_div(shape[1], tile.rows) * row_tiles;
    const bool sums = site.step.stages.size() == 2;
    if (sums) parts = site.step.stages[1].epilogue.shape[1];

    // Threads go across as many channels as leaves few of them idle, and down a part's tiles.
    const int64_t vectors = product.columns / tile.width;
    const int64_t down =
        std::max<int64_t>(site.typical(sums ? ir::ceil_div(tiles, parts) : tiles), 1);
    double least = 0;
    for (int candidate = 16 / tile.width; candidate <= kThreads; candidate *= 2) {
      const int64_t slots = round_up(vectors, candidate) * round_up(down, kThreads / candidate);
      const bool reads_lines = candidate * tile.width >= std::min<int64_t>(64, product.columns);
      const double waste = static_cast<double>(slots) * (reads_lines ? 1 : 1.15);
      if (least == 0 || waste < least) across = candidate, least = waste;
    }
    channel_blocks = ceil_div(vectors, across);

    // A thread loads its weights once, so it takes several tiles where there are plenty.
    const int64_t threads = site.typical(shape[0] * tiles) * vectors;
    const int64_t repeats =
        std::clamp<int64_t>(threads / (int64_t{4096} * site.target().multiprocessors), 1, 4);
    if (!sums) parts = ir::ceil_div(tiles, repeats * kThreads / across);
    blocks = shape[0] * parts * channel_blocks;
  }

  Dim row_tiles, tiles, parts, blocks;
  int across = 1;
  int64_t channel_blocks;
};

int64_t inputs_of(const ir::Window& window, const Tile& tile) {
  const auto span = [&](int axis, int results) {
    return (results - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] +
           1;
  };
  return span(0, tile.rows) * span(1, tile.columns);
}

int64_t registers(const Site& site, const WeightedProduct& product, const Tile& tile) {
  const auto bytes = static_cast<int64_t>(size_of(site.buffer(*product.input().plain()).type));
  const int64_t inputs =
      tile.rows * tile.columns == 1 ? product.taps : inputs_of(product.conv->window, tile);
  return (product.taps + int64_t{tile.rows} * tile.columns) * tile.width +
         inputs * ceil_div(tile.width * bytes, 4) + 24;
}

Kernel generate(const Site& site, const WeightedProduct& product, const Tile& tile) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Cover cover(site, product, tile);
  const bool sums = site.step.stages.size() == 2;
  describe_plane(writer, product.conv->window, product.input().shape,
                 product.stage->epilogue.shape);
  writer.constant("kTileY", tile.rows);
  writer.constant("kTileX", tile.columns);
  writer.constant("kAcross", cover.across);
  writer.constant("kSums", sums);
  writer.integer(product.columns, "channels");
  writer.integer(cover.tiles, "tiles");
  writer.integer(ir::ceil_div(cover.tiles, max(cover.parts, 1)), "part_tiles");
  writer.divisor(cover.row_tiles, "row_tiles");
  writer.divisor(cover.parts, "parts");
  writer.divisor(cover.channel_blocks, "channel_blocks");

  Weights weights = product.weights;
  weights.type = DataType::float32;
  weights.shape = {product.conv->window.size[0], product.conv->window.size[1], product.columns};
  weights.strides = {weights.strides[1], weights.strides[2], weights.strides[0]};
  weights.packed_strides = {weights.shape[1] * product.columns, product.columns, 1};
  weights.pitch = product.taps * product.columns;
  writer.weights(std::move(weights), "weights");

  Functor out{product.stage->epilogue, {1, 1, 1, 1}, tile.width};
  if (sums) {
    const program::Stage& sum = site.step.stages[1];
    out.result = handed_term(*product.stage, sum.operands[0]);
    write_functor(writer, "Sums", {sum.epilogue, {1, 2, 1}, tile.width});
  }
  write_functor(writer, "In", {product.input(), {1, 1, 1, 1}, tile.width});
  write_functor(writer, "Out", std::move(out));
  const int resident =
      static_cast<int>(std::clamp<int64_t>(512 / (registers(site, product, tile) + 8), 1, 6));
  return writer.finish("depthwise.cuh",
                       fmt::format("depthwise<In, Out, {}>(p)", sums ? "Sums" : "None"),
                       {.blocks = cover.blocks, .threads = kThreads, .resident = resident});
}

double cost(const Site& site, const WeightedProduct& product, const Tile& tile) {
  const Cover cover(site, product, tile);
  const int64_t results = int64_t{tile.rows} * tile.columns;
  const int64_t instructions = results * (tile.width * (product.taps + 6) + 6) +
                               inputs_of(product.conv->window, tile) * (tile.width + 4) + 30;
  const int64_t rounds = ceil_div(site.typical(ir::ceil_div(cover.tiles, max(cover.parts, 1))),
                                  kThreads / cover.across);
  const int64_t waves = ceil_div(site.typical(cover.blocks), site.target().multiprocessors);
  return static_cast<double>((waves + 1) * (rounds * instructions + 2 * product.taps + 60) +
                             600 * rounds);
}

}  // namespace

void offer_depthwise(const Site& site, Choices& choices) {
  const std::vector<program::Stage>& stages = site.step.stages;
  if (stages.size() > 2 || (stages.size() == 2 && stages[1].as<ir::Reduce>() == nullptr)) return;
  const std::optional<WeightedProduct> product = WeightedProduct::of(site, stages[0]);
  if (!product || !product->is_planar() || product->channels != 1 ||
      product->conv->groups != product->columns || product->input().plain() == nullptr ||
      site.settings.is_wide ||
      value_name(product->arithmetic.element) != value_name(DataType::float32)) {
    return;
  }
  const auto offer = [&](const Tile& tile) {
    choices.push_back({fmt::format("depthwise {}x{}x{}", tile.rows, tile.columns, tile.width),
                       cost(site, *product, tile), [=] { return generate(site, *product, tile); }});
  };
  for (const Tile& tile : kTiles) {
    if (product->columns % tile.width == 0 && registers(site, *product, tile) <= 224) offer(tile);
  }
  if (choices.empty() && inputs_of(product->conv->window, {1, 1, 1}) <= 1024) offer({1, 1, 1});
}

}  // namespace stoker::cuda
