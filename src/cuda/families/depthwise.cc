#include "cuda/families/depthwise.h"

#include <algorithm>
#include <array>

#include "base/math.h"
#include "cuda/codegen/window.h"

namespace stoker::cuda {
namespace {

using Tile = Depthwise::Tile;
constexpr int kThreads = Depthwise::kThreads;
constexpr std::array<Tile, 15> kTiles = {{
    {1, 1, 2},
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
    {1, 7, 4},
    {4, 7, 2},
}};

/// How a tile's threads cover the results.
struct Cover {
  Cover(const Site& site, const Depthwise& conv, const Tile& tile)
      : rows(ir::ceil_div(conv.shape()[1], tile.rows)),
        columns(ir::ceil_div(conv.shape()[2], tile.columns)) {
    const Dim tiles = rows * columns;
    if (conv.sums != nullptr) parts = conv.sums->epilogue.shape[1];

    // Threads go across as many channels as leaves few of them idle, and down a part's tiles.
    const int64_t vectors = conv.product.columns / tile.width;
    const int64_t down = std::max<int64_t>(
        site.typical(conv.sums != nullptr ? ir::ceil_div(tiles, parts) : tiles), 1);
    double least = 0;
    const int fewest = (conv.moments != nullptr ? 32 : 16) / tile.width;
    for (int candidate = fewest; candidate <= kThreads; candidate *= 2) {
      const int64_t slots = round_up(vectors, candidate) * round_up(down, kThreads / candidate);
      const bool reads_lines =
          int64_t{candidate} * tile.width >= std::min<int64_t>(64, conv.product.columns);
      const double waste = static_cast<double>(slots) * (reads_lines ? 1 : 1.15);
      if (least == 0 || waste < least) across = candidate, least = waste;
    }
    channel_blocks = ceil_div(vectors, across);

    // A thread loads its weights once, so it takes several tiles where there are plenty.
    const int64_t threads = site.typical(conv.shape()[0] * tiles) * vectors;
    const int64_t repeats =
        std::clamp<int64_t>(threads / (int64_t{4096} * site.target().multiprocessors), 1, 4);
    if (conv.sums == nullptr) parts = ir::ceil_div(tiles, repeats * kThreads / across);
    blocks = conv.shape()[0] * parts * channel_blocks;
  }

  Dim rows, columns, parts, blocks;
  int across = 1;
  int64_t channel_blocks;
};

Kernel generate(const Site& site, const Depthwise& conv, const Tile& tile) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Cover cover(site, conv, tile);
  const std::string_view sums = conv.write(writer, tile, cover.rows, cover.columns, cover.parts);
  writer.constant("kAcross", cover.across);
  writer.divisor(cover.channel_blocks, "channel_blocks");
  write_functor(writer, "In", {conv.product.input(), {1, 1, 1, 1}, tile.width});
  const int resident =
      static_cast<int>(std::clamp<int64_t>(512 / (conv.registers(tile) + 8), 1, 6));
  return writer.finish("depthwise.cuh", fmt::format("depthwise<In, Out, {}>(p)", sums),
                       {.blocks = cover.blocks, .threads = kThreads, .resident = resident});
}

double cost(const Site& site, const Depthwise& conv, const Tile& tile) {
  const Cover cover(site, conv, tile);
  const int64_t rounds =
      ceil_div(site.typical(ir::ceil_div(cover.rows * cover.columns, max(cover.parts, 1))),
               kThreads / cover.across);
  const int64_t waves = ceil_div(site.typical(cover.blocks), site.target().multiprocessors);
  return static_cast<double>(
      (waves + 1) * (rounds * conv.instructions(tile) + 2 * conv.product.taps + 60) + 600 * rounds);
}

}  // namespace

std::optional<Depthwise> Depthwise::of(const Site& site, std::span<const program::Stage> stages) {
  if (stages.empty() || stages.size() > 2 ||
      (stages.size() == 2 && stages[1].as<ir::Reduce>() == nullptr))
    return std::nullopt;
  std::optional<WeightedProduct> product = WeightedProduct::of(site, stages[0]);
  if (!product || !product->is_planar() || product->channels != 1 ||
      product->conv->groups != product->columns || product->input().plain() == nullptr ||
      site.settings.is_wide ||
      value_name(product->arithmetic.element) != value_name(DataType::float32)) {
    return std::nullopt;
  }
  const auto bytes = static_cast<int64_t>(size_of(site.buffer(*product->input().plain()).type));
  Depthwise conv(std::move(*product), bytes);
  if (stages.size() == 2) {
    const bool is_across = stages[1].as<ir::Reduce>()->axes.size() == 1;
    (is_across ? conv.moments : conv.sums) = &stages[1];
  }
  return conv;
}

std::vector<Tile> Depthwise::tiles() const {
  std::vector<Tile> fitting;
  std::ranges::copy_if(kTiles, std::back_inserter(fitting), [&](const Tile& tile) {
    return product.columns % tile.width == 0 && registers(tile) <= 224;
  });
  return fitting;
}

int64_t Depthwise::span(int axis, int64_t results) const {
  const ir::Window& window = product.conv->window;
  return (results - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1;
}

int64_t Depthwise::rows_ahead(const Tile& tile) const {
  // A large window's weights leave few registers, and its work hides the loads anyway.
  const int64_t rows = span(0, tile.rows);
  return product.taps > 25 && tile.rows * tile.columns > 4 ? std::min<int64_t>(rows, 3) : rows;
}

int64_t Depthwise::registers(const Tile& tile) const {
  const int64_t results = int64_t{tile.rows} * tile.columns;
  return (product.taps + results) * tile.width +
         (results == 1 ? product.taps : rows_ahead(tile) * span(1, tile.columns)) *
             ceil_div(tile.width * input_bytes_, 4) +
         24;
}

int64_t Depthwise::instructions(const Tile& tile) const {
  return int64_t{tile.rows} * tile.columns * (tile.width * (product.taps + 6) + 6) +
         inputs(tile) * (tile.width + 4) + 30;
}

std::string_view Depthwise::write(KernelWriter& writer, const Tile& tile, const Dim& rows,
                                  const Dim& columns, const Dim& parts) const {
  const ir::Window& window = product.conv->window;
  describe_plane(writer, window, product.input().shape, shape());
  writer.constant("kTileY", tile.rows);
  writer.constant("kTileX", tile.columns);
  writer.constant("kSums", sums != nullptr);
  writer.constant("kMoments", moments != nullptr);
  writer.constant("kRowsAhead", rows_ahead(tile));
  writer.integer(product.columns, "channels");
  writer.integer(rows * columns, "tiles");
  writer.integer(ir::ceil_div(rows * columns, max(parts, 1)), "part_tiles");
  writer.divisor(columns, "row_tiles");
  writer.divisor(parts, "parts");

  Weights weights = product.weights;
  weights.type = DataType::float32;
  weights.shape = {window.size[0], window.size[1], product.columns};
  weights.strides = {weights.strides[1], weights.strides[2], weights.strides[0]};
  weights.packed_strides = {window.size[1] * product.columns, product.columns, 1};
  weights.pitch = product.taps * product.columns;
  writer.weights(std::move(weights), "weights");

  Functor out{product.stage->epilogue, {1, 1, 1, 1}, tile.width};
  if (sums != nullptr) {
    out.result = handed_term(*product.stage, sums->operands[0]);
    write_functor(writer, "Sums", {sums->epilogue, {1, 2, 1}, tile.width});
  }
  if (moments != nullptr) {
    out.result = handed_term(*product.stage, moments->operands[0]);
    writer.address(moments->epilogue.stores[0].access.buffer, 0, "moments");
  }
  write_functor(writer, "Out", std::move(out));
  return sums != nullptr ? "Sums" : "None";
}

void offer_depthwise(const Site& site, Choices& choices) {
  const std::optional<Depthwise> conv = Depthwise::of(site, site.step.stages);
  if (!conv) return;
  std::vector<Tile> tiles = conv->tiles();
  if (tiles.empty() && conv->inputs({1, 1, 1}) <= 1024) tiles = {{1, 1, 1}};
  for (const Tile& tile : tiles) {
    choices.push_back({fmt::format("depthwise {}x{}x{}", tile.rows, tile.columns, tile.width),
                       cost(site, *conv, tile), [=] { return generate(site, *conv, tile); }});
  }
}

}  // namespace stoker::cuda
