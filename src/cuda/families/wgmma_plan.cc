#include "cuda/families/wgmma_plan.h"

#include <algorithm>
#include <array>
#include <utility>

namespace stoker::cuda {
namespace {

constexpr std::array<WgmmaTile, 23> kTiles = {{
    {1, 1, 1, 32},  {1, 1, 1, 64},  {1, 1, 1, 96},  {1, 1, 1, 128}, {1, 1, 1, 160}, {1, 1, 1, 192},
    {1, 2, 1, 32},  {1, 2, 1, 64},  {1, 2, 1, 96},  {1, 2, 1, 128}, {1, 2, 1, 160}, {1, 2, 1, 192},
    {1, 2, 1, 256}, {1, 2, 2, 32},  {1, 2, 2, 64},  {1, 2, 2, 128}, {2, 1, 2, 64},  {2, 1, 2, 96},
    {2, 1, 2, 128}, {2, 1, 1, 128}, {2, 1, 1, 160}, {2, 1, 1, 192}, {2, 1, 1, 256},
}};
constexpr int64_t kMostStages = 48;
/// The copy engine's limit on the pixels in one load.
constexpr int64_t kMostPixels = 1024;

double real(int64_t value) { return static_cast<double>(value); }

bool suits(const Site& site, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  const WgmmaTile& tile = plan.tile;
  const WgmmaSource& first = problem.sources[0];
  const int64_t rows = site.typical(problem.rows());
  const int64_t columns = first.product.columns;
  if (first.is_grouped() ? tile.columns != first.block_channels()
                         : tile.columns - 32 >= columns && tile.columns > 32)
    return false;
  if (first.prologue && (tile.blocks > 1 || plan.pairs)) return false;
  if (tile.held > 0 && (tile.blocks > 1 || tile.teams > 1 || tile.registers() - tile.sums() < 40))
    return false;
  if (problem.sequel && (tile.columns != problem.sequel->columns || plan.splits > 1)) return false;
  if (problem.heads() != nullptr && tile.rows() != round_up(problem.heads()->rows, 64))
    return false;
  if (tile.columns % problem.group_columns() != 0) return false;
  const int64_t tiles = ceil_div(rows, tile.rows()) * ceil_div(columns, tile.columns);
  if (plan.pairs && (tile.sums() < 96 || tile.warpgroups() == 1 || rows <= tile.rows()))
    return false;
  if (plan.splits > 1) {
    return tile.teams == 1 && tile.results() <= 96 && plan.splits <= problem.steps() &&
           tiles * plan.splits <= int64_t{2} * site.target().multiprocessors;
  }
  return tile.teams == 1 || tiles > site.target().multiprocessors;
}

/// Fills in the grid and the shared memory. Returns whether enough stages fit.
bool lay_out(const Site& site, const WgmmaProblem& problem, WgmmaPlan& plan) {
  const WgmmaTile& tile = plan.tile;
  const int64_t row_bytes = problem.feeding.row_bytes;
  const Dim rows = problem.rows();
  const Sequel sequel = problem.sequel.value_or(Sequel{});
  plan.column_tiles =
      sequel.heads ? sequel.heads->count : ceil_div(problem.product().columns, tile.columns);
  const int64_t row_step = sequel.heads ? sequel.heads->rows : tile.rows();
  plan.tiles = ir::ceil_div(rows, row_step * (plan.pairs ? 2 : 1)) * plan.column_tiles;
  const int64_t room =
      site.target().multiprocessors * std::min(plan.sharing, tile.resident()) / plan.cluster();
  plan.clusters = plan.splits > 1 ? plan.tiles : min(plan.tiles, room);

  // With few rows only those are loaded. The multipliers read on past them, to no effect, but
  // a prologue would report what it found there as an overflow.
  const int64_t reach = problem.feeding.halo ? problem.feeding.halo->reach : 0;
  const bool is_short =
      rows.is_constant() && rows.value() < tile.rows() && !problem.sources[0].prologue;
  plan.loaded_rows =
      round_up(reach + (is_short ? std::max<int64_t>(rows.value(), 1) : tile.rows()), 8);
  plan.weights_offset = round_up(plan.loaded_rows * row_bytes, 1024);
  plan.stage_bytes =
      std::max(plan.weights_offset + tile.columns * problem.weight_bytes(), sequel.step_bytes);
  plan.inbox_bytes = tile.rows() * (plan.splits > 1 ? int64_t{4} * tile.columns : sequel.row_bytes);
  const int64_t budget = (site.target().shared_bytes + 1024) / plan.sharing - 1024;
  // An epilogue's loads of weights queue behind those of its inputs, and take as much of the
  // cache's time.
  plan.staged_bytes = staged_bytes(site, problem.epilogue) + sequel.staged_bytes;
  const bool repeats = sequel.steps > 0 || site.typical(plan.tiles) > site.typical(plan.clusters);
  if (!repeats || plan.staged_bytes > budget / 8) plan.staged_bytes = 0;
  plan.stages_offset = 1024 + plan.inbox_bytes + round_up(plan.staged_bytes, 1024);
  const int64_t fixed = plan.stages_offset +
                        std::max<int64_t>((tile.rows() + reach) * row_bytes - plan.stage_bytes, 0);
  const int64_t steps = ceil_div(problem.steps(), plan.splits) + sequel.steps;
  const int64_t needed =
      steps *
      (plan.splits > 1 ? 1 : ceil_div(std::max<int64_t>(site.typical(plan.tiles), 1), room));
  const int64_t least = std::min<int64_t>(needed, problem.feeding.halo ? 2 : 3);
  plan.stages = std::min({(budget - fixed) / plan.stage_bytes, needed, kMostStages});
  // A whole number of tiles in the ring lets the weights stay in it.
  if (sequel.steps == 0 && room % plan.column_tiles == 0 && plan.stages / steps * steps >= least)
    plan.stages -= plan.stages % steps;
  plan.shared_bytes = fixed + plan.stages * plan.stage_bytes;
  return plan.stages >= least && plan.loaded_rows <= kMostPixels;
}

/// As many groups as the registers hold, if there is a next tile with a step for each.
int deferrable_groups(const Site& site, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  const WgmmaTile& tile = plan.tile;
  if (tile.teams > 1 || tile.threads() != 384 || tile.held > 0 || plan.splits > 1 ||
      problem.sources[0].prologue || problem.feeding.halo ||
      site.typical(plan.tiles) <= site.typical(plan.clusters))
    return 0;
  const auto [inputs, weights] =
      fetched_registers(site, problem.epilogue, problem.feeding.width, tile.blocks);
  const int groups = tile.columns / problem.group_columns();
  const int fitting =
      (tile.registers() - tile.sums() - inputs - weights - 40) / (tile.sums() / groups);
  return std::max(std::min({fitting, groups, static_cast<int>(problem.steps())}), 0);
}

double cost(const Site& site, const WgmmaProblem& problem, const WgmmaPlan& plan) {
  const WgmmaTile& tile = plan.tile;
  const double row_bytes = problem.feeding.row_bytes;
  const bool is_in_pieces = problem.sources[0].is_in_pieces();
  // In pieces, a step of 32 floats is six products of 64 bytes.
  const double passes = is_in_pieces ? 3 : real(problem.step_taps());
  const int usable = site.target().multiprocessors * (plan.cluster() > 2 ? 10 : 11) / 11;
  const int64_t each =
      std::max<int64_t>(ceil_div(site.typical(plan.tiles) * plan.cluster(), usable), 1);
  const int64_t together = std::min<int64_t>({each, plan.sharing, tile.resident()});
  const int64_t steps = ceil_div(problem.steps(), plan.splits);

  // An instruction reads its operands from shared memory at 128 bytes a cycle. Weights that were
  // loaded before the wait, or that stay, cost nothing.
  const double multiplying =
      passes * tile.rows() / 64 * row_bytes / 32 *
      (std::max(tile.columns / 2.0, 16 + tile.columns / 4.0) + (is_in_pieces ? 8 : 0));
  const double early =
      plan.stages % steps == 0 ? 1 : std::min(real(plan.stages) / real(steps * each), 1.0);
  const double weights = real(problem.weight_bytes()) * tile.columns * (plan.pairs ? 0.6 : 1) *
                         (1 - early * (plan.sharing > 1 || each > 1 ? 1 : 0.5));
  const double loading = (real(plan.loaded_rows) * row_bytes + weights) / (each > 2 ? 38 : 44);
  // A warpgroup that computes its operands leaves the tensor cores idle meanwhile.
  const double waiting = (is_in_pieces                  ? 350 + multiplying / tile.groups
                          : problem.sources[0].prologue ? 300
                                                        : 900 / real(plan.stages)) /
                         real(together);
  const double main_loop = real(steps) * std::max({multiplying, loading, waiting});
  const double results = std::min<double>(tile.rows(), real(plan.loaded_rows)) * tile.columns;
  const double epilogue =
      250 + results * (3 + real(std::ssize(problem.epilogue.terms))) / 64 / plan.splits +
      (problem.sequel ? problem.sequel->cost * (tile.groups + 1) / 2 : 0);

  const double exchange = plan.splits > 1 ? 500 + results / 8 : 0;
  const double hidden = tile.teams == 2 || together > 1
                            ? 1
                            : real(plan.deferred) * problem.group_columns() / tile.columns;
  const double steady =
      std::max(main_loop, hidden * epilogue / 2) + epilogue * (1 - hidden * 7 / 8);
  return real(each - 1) * (steady + exchange) + main_loop + epilogue + exchange +
         (plan.sharing == 1 ? 800 : 600);
}

}  // namespace

std::vector<WgmmaPlan> wgmma_plans(const Site& site, const WgmmaProblem& problem) {
  std::vector<WgmmaPlan> plans;
  for (WgmmaTile tile : kTiles) {
    // In pieces, a step has sums of its own, and three operands.
    if (problem.sources[0].is_in_pieces()) tile.held = tile.results() + 24;
    if (problem.sequel) tile.held = std::max(problem.sequel->registers - tile.results(), 1);
    for (const auto& [splits, pairs] :
         {std::pair(1, false), {1, true}, {2, false}, {4, false}, {8, false}}) {
      std::pair<int64_t, int64_t> previous;
      for (int sharing = std::min(tile.resident() + (tile.threads() < 384 ? 1 : 0), 3);
           sharing >= 1; --sharing) {
        WgmmaPlan plan{tile, splits, pairs, sharing};
        if (!suits(site, problem, plan) || !lay_out(site, problem, plan)) continue;
        const std::pair launch(plan.stages, site.typical(plan.clusters));
        if (std::exchange(previous, launch) == launch) continue;
        plan.cost = cost(site, problem, plan);
        plans.push_back(plan);
        if (const int deferred = deferrable_groups(site, problem, plan)) {
          plan.deferred = deferred;
          plan.cost = cost(site, problem, plan);
          plans.push_back(plan);
        }
        const int half = (site.target().shared_bytes + 1024) / 2;
        const int64_t blocks = site.typical(plan.clusters) * plan.cluster();
        if (sharing != 2 || blocks > site.target().multiprocessors ||
            blocks < site.target().multiprocessors / 4)
          continue;
        plan.spreads = true;
        plan.shared_bytes = half;
        plans.push_back(std::move(plan));
      }
    }
  }
  return plans;
}

}  // namespace stoker::cuda
