#include <algorithm>
#include <array>

#include "base/math.h"
#include "cuda/families/depthwise.h"

namespace stoker::cuda {
namespace {

/// Each block of 32 channels reads all the input's. That always pays while those are few, and
/// otherwise only for tensors so small that what counts is the step saved.
constexpr int64_t kFewInputs = 32, kMostInputs = 192, kSmallTensor = 2500000;
constexpr int64_t kWarps = Depthwise::kThreads / 32;

/// A block's results, its threads' tiles, and what follows from them.
struct Plan {
  Plan(const Site& site, const WeightedProduct& expansion, const Depthwise& conv,
       std::array<int, 2> size, const Depthwise::Tile& tile)
      : size(size),
        tile(tile),
        patch{conv.span(0, size[0]), conv.span(1, size[1])},
        rows(ir::ceil_div(conv.shape()[1], size[0])),
        columns(ir::ceil_div(conv.shape()[2], size[1])),
        runs(ceil_div(expansion.channels, 32)),
        weight_pitch((runs | 1) * 64),
        shared_bytes(32 * weight_pitch + patch[0] * patch[1] * 64),
        channel_blocks(ceil_div(expansion.columns, 32)) {
    const Shape& input = conv.product.input().shape;
    pixels =
        std::min(patch[0], site.typical(input[1])) * std::min(patch[1], site.typical(input[2]));
    row_blocks = std::clamp<int64_t>(std::min(6 / runs, ceil_div(pixels, 16 * kWarps)), 1, 3);
    const int64_t work = site.typical(conv.shape()[0] * rows * columns) * channel_blocks;
    const int64_t repeats =
        std::clamp<int64_t>(work / (int64_t{32} * site.target().multiprocessors), 1, 4);
    parts =
        conv.sums != nullptr ? conv.sums->epilogue.shape[1] : ir::ceil_div(rows * columns, repeats);
    const int64_t expanding = conv.product.taps * tile.width + row_blocks * (8 * runs + 20) + 44;
    const int64_t registers =
        std::max(conv.registers(tile) - conv.inputs(tile) * tile.width / 4, expanding);
    resident = std::clamp<int64_t>(
        std::min(512 / (registers + 8), site.target().shared_bytes / (shared_bytes + 2048)), 1, 5);
    blocks = conv.shape()[0] * parts * channel_blocks;
  }

  std::array<int, 2> size;
  Depthwise::Tile tile;
  std::array<int64_t, 2> patch;
  Dim rows, columns, parts, blocks;
  int64_t runs, weight_pitch, shared_bytes, channel_blocks, pixels, row_blocks, resident;
};

Kernel generate(const Site& site, const WeightedProduct& expansion, const Depthwise& conv,
                const Plan& plan) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const std::string_view sums = conv.write(writer, plan.tile, plan.rows, plan.columns, plan.parts);
  writer.alias("Operand", expansion.arithmetic.operand_name());
  writer.constant("kBlockY", plan.size[0]);
  writer.constant("kBlockX", plan.size[1]);
  writer.constant("kPatchY", plan.patch[0]);
  writer.constant("kPatchX", plan.patch[1]);
  writer.constant("kInputs", expansion.channels);
  writer.constant("kBlocks", plan.row_blocks);
  writer.constant("kWeightPitch", plan.weight_pitch);
  writer.divisor(plan.channel_blocks, "channel_blocks");
  Weights weights =
      expansion.as_rows(32 * plan.channel_blocks, plan.weight_pitch / 2, expansion.channels);
  weights.interleave_rows = true;
  writer.weights(std::move(weights), "expansion");
  write_functor(writer, "In", {expansion.input(), {1, 1, 1, 1}, 8});
  write_functor(writer, "Expanded", {expansion.stage->epilogue, {1, 1, 1, 1}, 8});
  return writer.finish("expand_depthwise.cuh",
                       fmt::format("ExpandDepthwise<In, Expanded, Out, {}, Params>::run(p)", sums),
                       {.blocks = plan.blocks,
                        .threads = Depthwise::kThreads,
                        .shared_bytes = static_cast<int>(plan.shared_bytes),
                        .resident = static_cast<int>(plan.resident)});
}

double cost(const Site& site, const Depthwise& conv, const Plan& plan) {
  const int64_t batches = ceil_div(plan.pixels, 16 * kWarps * plan.row_blocks);
  const int64_t tiles = int64_t{plan.size[0] / plan.tile.rows} * (plan.size[1] / plan.tile.columns);
  const int64_t rounds = ceil_div(tiles, kWarps * plan.tile.width);
  const int64_t instructions = batches * plan.row_blocks * (160 + 40 * plan.runs) +
                               rounds * conv.instructions(plan.tile) + 60;
  const int64_t each = site.typical(ir::ceil_div(plan.rows * plan.columns, max(plan.parts, 1)));
  const int64_t working =
      site.typical(conv.shape()[0]) * plan.channel_blocks *
      ceil_div(site.typical(plan.rows * plan.columns), std::max<int64_t>(each, 1));
  const int64_t waves = ceil_div(working, site.target().multiprocessors);
  return static_cast<double>(each * (waves * instructions + ceil_div(waves, plan.resident) *
                                                                (instructions + 500 * batches)) +
                             waves * 2 * conv.product.taps);
}

}  // namespace

void offer_expand_depthwise(const Site& site, Choices& choices) {
  const std::span<const program::Stage> stages = site.step.stages;
  const std::optional<Depthwise> conv = Depthwise::of(site, stages.subspan(1));
  const std::optional<WeightedProduct> expansion =
      conv && conv->moments == nullptr ? WeightedProduct::of(site, stages[0]) : std::nullopt;
  if (!expansion || expansion->conv != nullptr || !expansion->arithmetic.is_half() ||
      expansion->channels % 8 != 0 ||
      expansion->channels > std::min(kMostInputs, expansion->columns / 2) ||
      expansion->columns % 8 != 0 || expansion->input().plain() == nullptr ||
      site.buffer(*expansion->input().plain()).type != expansion->arithmetic.element ||
      stages[0].epilogue.shape != conv->product.input().shape ||
      site.buffer(*conv->product.input().plain()).kind != program::Buffer::Kind::internal) {
    return;
  }
  if (expansion->channels > kFewInputs &&
      site.typical(expansion->rows) * expansion->columns > kSmallTensor)
    return;
  static constexpr std::array<std::array<int, 2>, 12> kSizes = {{{2, 4},
                                                                 {4, 4},
                                                                 {4, 7},
                                                                 {4, 8},
                                                                 {7, 7},
                                                                 {8, 7},
                                                                 {8, 8},
                                                                 {7, 14},
                                                                 {8, 14},
                                                                 {8, 16},
                                                                 {14, 14},
                                                                 {16, 16}}};
  for (const Depthwise::Tile& tile : conv->tiles()) {
    for (const std::array<int, 2>& size : kSizes) {
      if (size[0] % tile.rows != 0 || size[1] % tile.columns != 0) continue;
      const Plan plan(site, *expansion, *conv, size, tile);
      if (plan.shared_bytes > site.target().shared_bytes / 3) continue;
      choices.push_back({fmt::format("expand {}x{} by {}x{}x{}", size[0], size[1], tile.rows,
                                     tile.columns, tile.width),
                         cost(site, *conv, plan),
                         [=] { return generate(site, *expansion, *conv, plan); }});
    }
  }
}

}  // namespace stoker::cuda
