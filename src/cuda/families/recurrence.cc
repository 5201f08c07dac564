#include <algorithm>
#include <bit>

#include "base/math.h"
#include "cuda/families/product.h"

namespace stoker::cuda {
namespace {

/// How the units and the batch are shared out.
struct Plan {
  Plan(const Site& site, const program::Stage& stage, int cluster)
      : arithmetic(Arithmetic::of(site.settings, DataType::float32)),
        cluster(cluster),
        units(stage.epilogue.shape[3].value()),
        runs(ceil_div(units, 32)),
        groups(ceil_div(units, int64_t{8} * 16 * cluster)),
        warps(ceil_div(units, 8 * groups * cluster)) {
    const int64_t batch = site.typical(stage.epilogue.shape[1]);
    const int64_t filling = ceil_div(batch * cluster, site.target().multiprocessors);
    rows = arithmetic.is_half() ? 8 : std::bit_ceil(std::clamp<uint64_t>(filling, 2, 8));
    const int64_t registers = groups > 1 ? 0 : warps <= 8 ? 128 : 64;
    held = std::min(runs, registers / (arithmetic.is_half() ? 16 : 32));

    const int64_t multiplying = arithmetic.is_half() ? 16 : 10 * rows;
    const int64_t reading = arithmetic.is_half() ? 32 : 64;
    const int64_t waves =
        ceil_div(ceil_div(batch, rows) * cluster, site.target().multiprocessors * 7 / 8 + 1);
    cycles = waves * (groups * warps * (runs * multiplying + (runs - held) * reading + 40) +
                      (cluster > 1 ? 500 : 200));
  }

  Arithmetic arithmetic;
  int cluster;
  int64_t units, runs, groups, warps, rows, held, cycles;
};

Kernel generate(const Site& site, const program::Stage& stage, Weights weights, const Plan& plan) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Shape& shape = stage.epilogue.shape;
  writer.alias("Element", storage_name(plan.arithmetic.element));
  writer.constant("kHasMemory", stage.as<ir::Recurrence>()->has_memory);
  writer.constant("kCluster", plan.cluster);
  writer.constant("kUnits", plan.units);
  writer.constant("kGroups", plan.groups);
  writer.constant("kRows", plan.rows);
  writer.constant("kHeld", plan.held);
  writer.integer(shape[0], "steps");
  writer.integer(shape[1], "batch");
  weights.type = plan.arithmetic.element;
  weights.rows = weights.shape[0] * plan.units;
  weights.pitch = 32 * plan.runs;
  weights.packed_strides = {plan.units * weights.pitch, weights.pitch, 1};
  writer.weights(std::move(weights), "weights");
  write_functor(writer, "In", {stage.operands[0], {1, 1, 1, 1}});
  write_functor(writer, "Bias", {stage.operands[2], {1, 1}});
  write_functor(writer, "First", {stage.operands[3], {1, 1, 1}});
  write_functor(writer, "Out", {stage.epilogue, {1, 1, 1, 1}});
  return writer.finish(
      "recurrence.cuh", "Recurrence<In, Bias, First, Out, Params>::run(p)",
      {.blocks = ir::ceil_div(shape[1], plan.rows) * min(shape[0], 1) * plan.cluster,
       .threads = static_cast<int>(32 * plan.warps),
       .cluster = plan.cluster});
}

}  // namespace

void offer_recurrence(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->as<ir::Recurrence>() == nullptr) return;
  const std::optional<Weights> weights = Weights::of(site.program, stage->operands[1]);
  for (int cluster = 1; weights && cluster <= (site.target().has_wgmma ? 8 : 1); cluster *= 2) {
    const Plan plan(site, *stage, cluster);
    choices.push_back({fmt::format("recurrence in {}", cluster), static_cast<double>(plan.cycles),
                       [=] { return generate(site, *stage, *weights, plan); }});
    if (plan.warps <= 4) break;
  }
}

}  // namespace stoker::cuda
