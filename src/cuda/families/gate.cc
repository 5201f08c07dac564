#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

/// A block of weights takes 8 registers a lane, of the 128 that a full block's threads have.
constexpr int64_t kMostHeldBlocks = 12;

struct Problem {
  WeightedProduct first, second;
  int64_t warps;

  int64_t out_blocks(int64_t slices) const {
    return ceil_div(ceil_div(second.columns, 16), warps * slices);
  }
  int64_t first_blocks() const {
    return ceil_div(ceil_div(first.channels, 32), warps) * ceil_div(first.columns, 16);
  }
  int64_t second_blocks(int64_t slices) const {
    return out_blocks(slices) * ceil_div(first.columns, 32);
  }
  bool holds_both(int64_t slices) const {
    return first_blocks() + second_blocks(slices) <= kMostHeldBlocks;
  }
};

Kernel generate(const Site& site, const Problem& problem, int64_t slices) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const program::Stage& sum = site.step.stages[0];
  const Shape& shape = sum.operands[0].shape;
  const int between = static_cast<int>(shape.size()) - 2;
  const Dim parts = ir::product(std::span(shape).subspan(1, between));
  const int width = dividing_width(problem.first.channels, 4);
  const int64_t spare =
      std::min(32 * problem.warps / (problem.first.channels / width), site.typical(parts));
  writer.alias("Operand", problem.first.arithmetic.operand_name());
  writer.constant("kInputs", problem.first.channels);
  writer.constant("kHidden", problem.first.columns);
  writer.constant("kOutputs", problem.second.columns);
  writer.constant("kSlices", slices);
  writer.constant("kHoldsSecond", problem.holds_both(slices));
  writer.constant("kTeam", std::bit_floor<uint64_t>(std::clamp<int64_t>(spare, 1, 32)));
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
                       {shape[0] * slices, static_cast<int>(32 * problem.warps)});
}

}  // namespace

void offer_gate(const Site& site, Choices& choices) {
  const std::vector<program::Stage>& stages = site.step.stages;
  if (stages.size() != 3 || stages[0].as<ir::Reduce>() == nullptr) return;
  const std::optional<WeightedProduct> first = WeightedProduct::of(site, stages[1]);
  const std::optional<WeightedProduct> second = WeightedProduct::of(site, stages[2]);
  if (!first || !second || first->conv != nullptr || second->conv != nullptr ||
      !first->arithmetic.is_half() || first->rows != stages[0].operands[0].shape[0] ||
      first->rows != second->rows || first->columns > 256 ||
      site.buffer(*second->input().plain()).kind != program::Buffer::Kind::internal) {
    return;
  }
  const Problem problem{*first, *second, first->channels > 256 ? 16 : 8};
  for (int64_t slices = 1; slices <= 16; slices *= 2) {
    if (std::max(problem.first_blocks(), problem.second_blocks(slices)) <= kMostHeldBlocks) {
      const int64_t waves =
          ceil_div(site.typical(first->rows) * slices, site.target().multiprocessors);
      choices.push_back(
          {fmt::format("gate in {}", slices),
           static_cast<double>(waves * (problem.first_blocks() + problem.second_blocks(slices) +
                                        (problem.holds_both(slices) ? 0 : 4))),
           [=] { return generate(site, problem, slices); }});
    }
    if (problem.out_blocks(slices) == 1) break;
  }
}

}  // namespace stoker::cuda
