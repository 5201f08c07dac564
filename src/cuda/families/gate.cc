#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

/// A block of weights takes 8 registers a lane, of the 128 that a full block's threads have.
constexpr int64_t kMostHeldBlocks = 12;

/// A block sums this many elements in about a microsecond. More pay only if the GPU is full anyway.
constexpr int64_t kMostSummed = 32768;

struct Problem {
  WeightedProduct first, second;
  int64_t warps;
  /// The blocks that take one image, and whether they share out its channels.
  int64_t slices;
  bool shares;

  int64_t own_runs() const { return ceil_div(ceil_div(first.channels, 32), shares ? slices : 1); }
  int64_t own_channels() const { return std::min(32 * own_runs(), first.channels); }
  int64_t out_blocks() const { return ceil_div(ceil_div(second.columns, 16), warps * slices); }
  int64_t first_blocks() const {
    const int64_t rows = ceil_div(first.columns, 16);
    return shares ? own_runs() * ceil_div(rows, warps) : ceil_div(own_runs(), warps) * rows;
  }
  int64_t second_blocks() const { return out_blocks() * ceil_div(first.columns, 32); }
  bool holds_both() const { return first_blocks() + second_blocks() <= kMostHeldBlocks; }
};

Kernel generate(const Site& site, const Problem& problem) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const program::Stage& sum = site.step.stages[0];
  const Shape& shape = sum.operands[0].shape;
  const int between = static_cast<int>(shape.size()) - 2;
  const Dim parts = ir::product(std::span(shape).subspan(1, between));
  const int width = dividing_width(problem.first.channels, 4);
  const int64_t spare = std::min(problem.warps * width / problem.own_runs(), site.typical(parts));
  // Teams that stay inside a warp need no barrier, but many parts are better read in whole lines.
  const bool is_long = site.typical(parts) > 4 * std::min<int64_t>(spare, 32);
  writer.alias("Operand", problem.first.arithmetic.operand_name());
  writer.constant("kInputs", problem.first.channels);
  writer.constant("kHidden", problem.first.columns);
  writer.constant("kOutputs", problem.second.columns);
  writer.constant("kSlices", problem.slices);
  writer.constant("kShares", problem.shares);
  writer.constant("kHoldsSecond", problem.holds_both());
  writer.constant("kTeam",
                  std::bit_floor<uint64_t>(std::clamp<int64_t>(spare, 1, is_long ? 64 : 32)));
  writer.constant("kApart", is_long ? 32 / width : 1);
  writer.integer(parts, "parts");
  for (const WeightedProduct* product : {&problem.first, &problem.second}) {
    writer.weights(product->as_rows(round_up(product->columns, 16), round_up(product->channels, 32),
                                    product->channels),
                   product == &problem.first ? "first_weights" : "second_weights");
  }
  write_functor(writer, "In", {sum.operands[0], {1, between, 1}, width});
  write_functor(writer, "Pooled",
                {sum.epilogue, {1 + between, 1}, width, handed_term(sum, problem.first.input())});
  write_functor(writer, "Hidden",
                {problem.first.stage->epilogue, problem.first.matrix_runs(), 1,
                 handed_term(*problem.first.stage, problem.second.input())});
  write_functor(writer, "Out", {problem.second.stage->epilogue, problem.second.matrix_runs()});
  return writer.finish("gate.cuh", "gate<In, Pooled, Hidden, Out>(p)",
                       {.blocks = shape[0] * problem.slices,
                        .threads = static_cast<int>(32 * problem.warps),
                        .cluster = problem.shares ? static_cast<int>(problem.slices) : 1});
}

void offer(const Site& site, const Problem& problem, Choices& choices) {
  const Shape& input = site.step.stages[0].operands[0].shape;
  const int64_t summed =
      site.typical(ir::product({input.begin() + 1, input.end() - 1})) * problem.own_channels();
  const int64_t images = site.typical(input[0]);
  const int64_t multiprocessors = site.target().multiprocessors;
  const int64_t waves = ceil_div(images * problem.slices, multiprocessors);
  const bool is_full =
      problem.shares ? 2 * images * problem.slices > multiprocessors : 2 * images > multiprocessors;
  if (std::max(problem.first_blocks(), problem.second_blocks()) > kMostHeldBlocks ||
      (summed > kMostSummed && !is_full) || (problem.shares && waves > 1)) {
    return;
  }
  const int64_t each = problem.first_blocks() + problem.second_blocks() + summed / 2048 +
                       (problem.holds_both() ? 0 : 4) + (problem.shares ? 6 : 0);
  choices.push_back({fmt::format("gate {} {}", problem.shares ? "shared by" : "in", problem.slices),
                     static_cast<double>(waves * each), [=] { return generate(site, problem); }});
}

}  // namespace

void offer_gate(const Site& site, Choices& choices) {
  const std::vector<program::Stage>& stages = site.step.stages;
  if (stages.size() != 3 || stages[0].as<ir::Reduce>() == nullptr) return;
  const std::optional<WeightedProduct> first = WeightedProduct::of(site, stages[1]);
  const std::optional<WeightedProduct> second = WeightedProduct::of(site, stages[2]);
  // A chain of products after a norm has the same stages, but only its epilogue reads the sums.
  const auto is_handed_on = [&](const WeightedProduct& product) {
    const program::Access* input = product.input().plain();
    return input != nullptr && site.buffer(*input).kind == program::Buffer::Kind::internal;
  };
  if (!first || !second || first->conv != nullptr || second->conv != nullptr ||
      !first->arithmetic.is_half() || first->rows != stages[0].operands[0].shape[0] ||
      first->rows != second->rows || first->columns > 256 || !is_handed_on(*first) ||
      !is_handed_on(*second)) {
    return;
  }
  Problem problem{*first, *second, first->channels > 256 ? 16 : 8, 1, false};
  for (; problem.slices <= 16; problem.slices *= 2) {
    offer(site, problem, choices);
    if (problem.out_blocks() == 1) break;
  }
  for (int64_t slices = 2; site.target().has_wgmma && slices <= 8; slices *= 2) {
    offer(site, {*first, *second, 16, slices, true}, choices);
    if (32 * slices >= first->channels) break;
  }
}

}  // namespace stoker::cuda
