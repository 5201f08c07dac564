#include <algorithm>
#include <bit>

#include "cuda/families/wgmma_plan.h"

namespace stoker::cuda {
namespace {

/// For how many groups of columns the epilogue's loads fit in the registers that the sums leave.
/// Inputs come first, since weights are likely to be in a cache.
void write_lookahead(KernelWriter& writer, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  const WgmmaTile& tile = plan.tile;
  const auto [inputs, weights] =
      fetched_registers(writer.site(), problem.epilogue, problem.feeding.width, tile.blocks);
  const int groups = tile.columns / problem.group_columns();
  const auto fitting = [&](int room, int each) {
    return each == 0 ? groups : std::clamp(room / each, 0, groups);
  };
  const int room = tile.registers() - tile.sums() -
                   (problem.sources[0].prologue || problem.moments_in != nullptr ? 52 : 32);
  const int inputs_ahead = fitting(room - weights, inputs);
  writer.constant("kInputsAhead", inputs_ahead);
  writer.constant("kStagesWeights", plan.staged_bytes > 0);
  writer.constant("kWeightsAhead",
                  plan.staged_bytes > 0 ? 0 : fitting(room - inputs_ahead * inputs, weights));
}

void write_halo(KernelWriter& writer, const WgmmaProblem& problem) {
  const std::optional<Halo>& halo = problem.feeding.halo;
  const ir::Window window =
      halo ? problem.product().conv->window : ir::Window{.size = {1, 1}, .dilation = {0, 0}};
  writer.constant("kStepTaps", problem.step_taps());
  writer.constant("kTapsAcross", window.size.back());
  writer.integer(halo ? halo->width * window.dilation.end()[-2] : 0, "tap_rows_down");
  writer.integer(window.dilation.back(), "tap_rows_across");
  if (!halo) return;
  writer.integer(problem.epilogue.shape.end()[-3], "height");
  writer.integer(problem.epilogue.shape.end()[-2], "width");
}

void write_moments(KernelWriter& writer, const WgmmaProblem& problem) {
  writer.constant("kMomentParts", problem.moments_in != nullptr
                                      ? problem.moments_in->operands[0].shape[1].value()
                                      : 0);
  writer.constant("kWritesMoments", problem.moments_out != nullptr);
  if (problem.moments_in != nullptr)
    writer.address(problem.moments_in->operands[0].plain()->buffer, 0, "moments_in");
  if (problem.moments_out != nullptr)
    writer.address(problem.moments_out->epilogue.stores[0].access.buffer, 0, "moments_out");
}

/// Where tiles lie, and what follows their products.
void write_tiling(KernelWriter& writer, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  const Sequel::Heads* heads = problem.heads();
  writer.constant("kRowStep", heads != nullptr ? heads->rows : plan.tile.rows());
  writer.constant("kColumnStep", heads != nullptr ? heads->column_step : plan.tile.columns);
  writer.constant("kSlices", heads != nullptr ? 3 : 1);
  writer.constant("kSliceStep", heads != nullptr ? heads->slice_step : 0);
  writer.constant("kSequelSteps", problem.sequel ? problem.sequel->steps : 0);
  writer.constant("kInboxBytes", plan.inbox_bytes);
}

Kernel generate(const Site& site, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  KernelWriter writer(site, KernelWriter::Sizes::passed);
  const WeightedProduct& product = problem.product();
  const WgmmaSource& first = problem.sources[0];
  const WgmmaTile& tile = plan.tile;
  writer.alias("Operand", first.is_in_pieces() ? "bfloat16" : product.arithmetic.operand_name());
  writer.alias("Element", storage_name(product.arithmetic.element));
  writer.alias("Sum", product.arithmetic.sum_name());
  writer.constant("kTeams", tile.teams);
  writer.constant("kGroups", tile.groups);
  writer.constant("kBlocks", tile.blocks);
  writer.constant("kTileM", tile.rows());
  writer.constant("kTileN", tile.columns);
  writer.constant(
      "kTileK", problem.feeding.row_bytes / static_cast<int>(size_of(product.arithmetic.element)));
  writer.constant("kRowBytes", problem.feeding.row_bytes);
  writer.constant("kWidth", problem.feeding.width);
  writer.constant("kPieces", first.is_in_pieces() ? 3 : 1);
  write_lookahead(writer, problem, plan);
  writer.constant("kDeferred", plan.deferred);
  writer.constant("kSplit", plan.splits > 1);
  writer.constant("kPair", plan.pairs);
  writer.constant("kGrouped", first.is_grouped());
  writer.constant("kTwoSources", problem.sources.size() == 2);
  writer.constant("kPaired", problem.feeding.is_paired);
  writer.integer(problem.rows(), "rows");
  writer.integer(product.columns, "columns");
  writer.integer(product.channels, "depth");
  writer.integer(plan.tiles, "tiles");
  writer.integer(problem.steps(), "steps");
  writer.integer(first.steps(problem.feeding), "first_steps");
  writer.integer(std::countr_zero(static_cast<unsigned>(plan.splits)), "split_shift");
  writer.integer(plan.stages, "stages");
  writer.integer(plan.stages_offset, "stages_offset");
  writer.integer(plan.stage_bytes, "stage_bytes");
  writer.integer(plan.weights_offset, "weights_offset");
  writer.integer(plan.loaded_rows * problem.feeding.row_bytes, "input_bytes");
  writer.divisor(plan.stages, "stage_count");
  writer.divisor(plan.column_tiles, "column_tiles");
  for (const WgmmaSource& source : problem.sources) {
    source.write(writer, &source == &first ? "first" : "second", problem.feeding,
                 static_cast<int>(plan.loaded_rows),
                 tile.columns / (plan.pairs ? 2 : 1) / (problem.heads() != nullptr ? 3 : 1));
  }
  if (problem.sources.size() == 1)
    writer.member("DEVICE auto second_source() const { return first_source(); }");
  write_tiling(writer, problem, plan);
  write_halo(writer, problem);
  write_moments(writer, problem);

  if (first.prologue)
    write_functor(writer, "In",
                  product.arithmetic.operand(*first.prologue, product.matrix_runs(), 8));
  if (plan.staged_bytes > 0) writer.stage_weights(1024 + plan.inbox_bytes);
  Functor out{.expression = problem.epilogue,
              .runs = product.matrix_runs(),
              .width = problem.is_gated ? kGatedWidth : problem.feeding.width,
              .result = problem.result,
              .is_paired = problem.feeding.is_paired,
              .is_gated = problem.is_gated};
  write_functor(writer, "Out", std::move(out));
  std::string finish = plan.splits > 1 ? "SplitFinish<Out, Params>" : "DirectFinish<Out, Params>";
  if (problem.sequel) finish = problem.sequel->write(writer);
  return writer.finish(
      problem.sequel ? problem.sequel->header : "product_wgmma.cuh",
      fmt::format("product_wgmma<{}, {}>(p)", first.prologue ? "In" : "None", finish),
      {.blocks = plan.clusters * plan.cluster(),
       .threads = tile.threads(),
       .shared_bytes = static_cast<int>(plan.shared_bytes),
       .cluster = plan.cluster(),
       .resident = tile.resident()});
}

std::string name_of(const WgmmaProblem& problem, const WgmmaPlan& plan) {
  std::string name = fmt::format("wgmma {}x{}", plan.tile.rows(), plan.tile.columns);
  if (problem.sequel) name += " " + problem.sequel->name;
  if (problem.feeding.halo) name += fmt::format(" halo {}", problem.feeding.row_bytes);
  if (plan.tile.teams == 2) name += " in turns";
  if (plan.deferred > 0) name += " deferred";
  if (plan.pairs) name += " paired";
  if (plan.splits > 1) name += fmt::format(" split {}", plan.splits);
  return plan.spreads ? name + " spread" : fmt::format("{} /{}", name, plan.sharing);
}

}  // namespace

void offer_wgmma(const Site& site, const WgmmaProblem& plain, Choices& choices) {
  for (const std::optional<WgmmaProblem>& variant :
       {std::optional(plain), plain.with_halo(128), plain.with_halo(64), plain.with_halo(32)}) {
    if (!variant || (variant->feeding.row_bytes == 32 && plain.feeding.row_bytes > 32)) continue;
    const auto problem = std::make_shared<const WgmmaProblem>(*variant);
    for (const WgmmaPlan& plan : wgmma_plans(site, *problem)) {
      choices.push_back(
          {name_of(*problem, plan), plan.cost, [=] { return generate(site, *problem, plan); }});
    }
  }
}

void offer_wgmma_product(const Site& site, Choices& choices) {
  if (const std::optional<WgmmaProblem> problem = WgmmaProblem::of(site))
    offer_wgmma(site, *problem, choices);
}

}  // namespace stoker::cuda
