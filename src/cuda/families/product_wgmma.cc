#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/math.h"
#include "cuda/families/wgmma_problem.h"

namespace stoker::cuda {
namespace {

/// See kernels/product_wgmma.cuh.
struct Tile {
  int teams, groups, blocks, columns;

  int rows() const { return 64 * groups * blocks; }
  int sums() const { return blocks * columns / 2; }
  int warpgroups() const { return teams * groups; }
  int threads() const { return 128 * warpgroups() + (warpgroups() == 2 && sums() > 64 ? 128 : 32); }
  /// How many blocks a multiprocessor has registers for.
  int resident() const {
    if (warpgroups() == 1) return sums() <= 32 ? 3 : 2;
    return sums() <= 32 ? 2 : 1;
  }
  /// How many a multiplying thread then has.
  int registers() const {
    return threads() == 384
               ? 232
               : 512 / static_cast<int>(ceil_div(resident() * threads() / 32, 4)) / 8 * 8;
  }
};

constexpr std::array<Tile, 20> kTiles = {{
    {1, 1, 1, 32},  {1, 1, 1, 64},  {1, 1, 1, 96},  {1, 1, 1, 128}, {1, 1, 1, 192},
    {1, 2, 1, 32},  {1, 2, 1, 64},  {1, 2, 1, 96},  {1, 2, 1, 128}, {1, 2, 1, 160},
    {1, 2, 1, 192}, {1, 2, 1, 256}, {1, 2, 2, 64},  {1, 2, 2, 128}, {2, 1, 2, 64},
    {2, 1, 2, 96},  {2, 1, 2, 128}, {2, 1, 1, 128}, {2, 1, 1, 192}, {2, 1, 1, 256},
}};
constexpr int64_t kMostStages = 48;

/// A tile and how its blocks are launched.
struct Plan {
  Tile tile;
  /// How many blocks share the depth, and whether two share their weights.
  int splits;
  bool pairs;
  /// How many blocks a multiprocessor's shared memory is divided among.
  int sharing;

  int cluster() const { return pairs ? 2 : splits; }
};

/// What follows from a plan for one problem.
struct Layout {
  Layout(const Site& site, const WgmmaProblem& problem, const Plan& plan) {
    const WeightedProduct& product = problem.product();
    const Tile& tile = plan.tile;
    column_tiles = ceil_div(product.columns, tile.columns);
    tiles = ir::ceil_div(product.rows, tile.rows() * (plan.pairs ? 2 : 1)) * column_tiles;
    resident = std::min(plan.sharing, tile.resident());
    const int64_t room = site.target().multiprocessors * resident / plan.cluster();
    clusters = plan.splits > 1 ? tiles : min(tiles, room);
    steps = ceil_div(problem.steps(), plan.splits);

    // With few rows only those are loaded. The multipliers read on past them, to no effect.
    const bool is_short = product.rows.is_constant() && product.rows.value() < tile.rows();
    loaded_rows = is_short ? std::max<int64_t>(round_up(product.rows.value(), 8), 8) : tile.rows();
    weights_offset = round_up(loaded_rows * problem.row_bytes, 1024);
    stage_bytes = weights_offset + int64_t{tile.columns} * problem.row_bytes;
    const int64_t fixed =
        1024 + (plan.splits > 1 ? 4 * tile.rows() * tile.columns : 0) +
        std::max<int64_t>(int64_t{tile.rows()} * problem.row_bytes - stage_bytes, 0);
    const int64_t budget = (site.target().shared_bytes + 1024) / plan.sharing - 1024;
    const int64_t needed =
        steps * (plan.splits > 1 ? 1 : ceil_div(std::max<int64_t>(site.typical(tiles), 1), room));
    stages = std::min({(budget - fixed) / stage_bytes, needed, kMostStages});
    is_deep_enough = stages >= std::min<int64_t>(needed, 3);
    shared_bytes = fixed + stages * stage_bytes;
  }

  Dim tiles, clusters;
  int64_t column_tiles, resident, steps, loaded_rows, weights_offset, stage_bytes, stages,
      shared_bytes;
  bool is_deep_enough;
};

/// For how many groups of 32 columns the epilogue's loads fit in the registers that the sums leave.
int groups_ahead(const Site& site, const WgmmaProblem& problem, const Tile& tile) {
  int registers = 1;
  for (const program::Term& term : problem.epilogue.terms) {
    const auto* load = term.as<program::Load>();
    if (load == nullptr || load->access.index.strides.back() == 0) continue;
    const bool is_per_row =
        std::ranges::count(load->access.index.strides, Dim(0)) + 1 < problem.epilogue.shape.size();
    registers += 2 * static_cast<int>(size_of(site.buffer(load->access).type)) *
                 (is_per_row ? 2 * tile.blocks : 1);
  }
  const int fitting =
      (tile.registers() - tile.sums() - (problem.sources[0].prologue ? 64 : 36)) / registers;
  const int groups = tile.columns / 32;
  return fitting >= groups ? groups : std::max(fitting - 1, 0);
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

Kernel generate(const Site& site, const WgmmaProblem& problem, const Plan& plan) {
  KernelWriter writer(site, KernelWriter::Sizes::passed);
  const Layout layout(site, problem, plan);
  const WeightedProduct& product = problem.product();
  const WgmmaSource& first = problem.sources[0];
  const Tile& tile = plan.tile;
  writer.alias("Operand", product.arithmetic.operand_name());
  writer.constant("kTeams", tile.teams);
  writer.constant("kGroups", tile.groups);
  writer.constant("kBlocks", tile.blocks);
  writer.constant("kTileM", tile.rows());
  writer.constant("kTileN", tile.columns);
  writer.constant("kTileK",
                  problem.row_bytes / static_cast<int>(size_of(product.arithmetic.element)));
  writer.constant("kRowBytes", problem.row_bytes);
  writer.constant("kGroupsAhead", groups_ahead(site, problem, tile));
  writer.constant("kSplit", plan.splits > 1);
  writer.constant("kPair", plan.pairs);
  writer.constant("kGrouped", first.is_grouped());
  writer.constant("kTwoSources", problem.sources.size() == 2);
  writer.integer(product.rows, "rows");
  writer.integer(product.columns, "columns");
  writer.integer(product.channels, "depth");
  writer.integer(layout.tiles, "tiles");
  writer.integer(problem.steps(), "steps");
  writer.integer(first.steps(problem.row_bytes), "first_steps");
  writer.integer(std::countr_zero(static_cast<unsigned>(plan.cluster())), "cluster_shift");
  writer.integer(layout.stages, "stages");
  writer.integer(layout.stage_bytes, "stage_bytes");
  writer.integer(layout.weights_offset, "weights_offset");
  writer.integer((layout.loaded_rows + tile.columns) * problem.row_bytes, "loaded_bytes");
  writer.divisor(layout.stages, "stage_count");
  writer.divisor(layout.column_tiles, "column_tiles");
  for (const WgmmaSource& source : problem.sources) {
    source.write(writer, &source == &first ? "first" : "second", problem.row_bytes,
                 static_cast<int>(layout.loaded_rows), tile.columns / (plan.pairs ? 2 : 1));
  }
  if (problem.sources.size() == 1)
    writer.member("DEVICE auto second_source() const { return first_source(); }");
  write_moments(writer, problem);

  if (first.prologue) write_functor(writer, "In", {*first.prologue, product.matrix_runs(), 8});
  Functor out{problem.epilogue, product.matrix_runs(), 8};
  if (problem.moments_out != nullptr)
    out.result = handed_term(*product.stage, problem.moments_out->operands[0]);
  write_functor(writer, "Out", std::move(out));
  return writer.finish("product_wgmma.cuh",
                       fmt::format("product_wgmma<{}, Out>(p)", first.prologue ? "In" : "None"),
                       {.blocks = layout.clusters * plan.cluster(),
                        .threads = tile.threads(),
                        .shared_bytes = static_cast<int>(layout.shared_bytes),
                        .cluster = plan.cluster(),
                        .resident = tile.resident()});
}

/// Cycles on the busiest multiprocessor.
double cost(const Site& site, const WgmmaProblem& problem, const Plan& plan, const Layout& layout) {
  const Tile& tile = plan.tile;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const int usable = site.target().multiprocessors * (plan.splits > 2 ? 10 : 11) / 11;
  const int64_t each =
      std::max<int64_t>(ceil_div(site.typical(layout.tiles) * plan.cluster(), usable), 1);
  const int64_t together = std::min(each, layout.resident);

  // An instruction reads its operands from shared memory at 128 bytes a cycle.
  const double multiplying = tile.rows() / 64.0 * problem.row_bytes / 32 *
                             std::max(tile.columns / 2.0, 16 + tile.columns / 4.0);
  const double loading =
      (real(layout.loaded_rows) + tile.columns * (plan.pairs ? 0.6 : 1)) * problem.row_bytes / 52;
  const double waiting =
      (problem.sources[0].prologue ? 300 : 900 / real(layout.stages)) / real(together);
  const double main_loop = real(layout.steps) * std::max({multiplying, loading, waiting});
  const double per_result = (3 + real(static_cast<int64_t>(problem.epilogue.terms.size()))) / 64;
  const double epilogue = 250 + real(layout.loaded_rows) * tile.columns * per_result / plan.splits;

  const double exchange = plan.splits > 1 ? 500 + real(layout.loaded_rows) * tile.columns / 8 : 0;
  const bool overlaps = tile.teams == 2 || together > 1;
  const double steady =
      overlaps ? std::max(main_loop, epilogue / 2) + epilogue / 8 : main_loop + epilogue;
  const double crowding = plan.sharing == 1 ? 200 : 0;
  return real(each - 1) * (steady + exchange) + main_loop + epilogue + exchange + crowding + 600;
}

bool suits(const Site& site, const WgmmaProblem& problem, const Plan& plan) {
  const Tile& tile = plan.tile;
  const WgmmaSource& first = problem.sources[0];
  const int64_t rows = site.typical(first.product.rows);
  if (first.is_grouped() ? tile.columns != first.block_channels()
                         : tile.columns - 32 >= first.product.columns && tile.columns > 64)
    return false;
  if (first.prologue && (tile.blocks > 1 || plan.pairs)) return false;
  const int64_t tiles = ceil_div(rows, tile.rows()) * ceil_div(first.product.columns, tile.columns);
  if (plan.splits > 1) {
    return tile.teams == 1 && tile.sums() <= 64 && plan.splits <= problem.steps() &&
           tiles * plan.splits <= 2 * site.target().multiprocessors;
  }
  if (plan.pairs) return tile.sums() >= 96 && tile.warpgroups() == 2 && rows > tile.rows();
  return tile.teams == 1 || tiles > site.target().multiprocessors;
}

}  // namespace

void offer_wgmma_product(const Site& site, Choices& choices) {
  std::optional<WgmmaProblem> found = WgmmaProblem::of(site);
  if (!found) return;
  const auto problem = std::make_shared<const WgmmaProblem>(std::move(*found));
  for (const Tile& tile : kTiles) {
    for (const auto& [splits, pairs] :
         {std::pair(1, false), {1, true}, {2, false}, {4, false}, {8, false}}) {
      std::pair<int64_t, int64_t> previous;
      for (int sharing = 3; sharing >= 1; --sharing) {
        const Plan plan{tile, splits, pairs, sharing};
        if (sharing > tile.resident() + (tile.threads() < 384 ? 1 : 0) ||
            !suits(site, *problem, plan))
          continue;
        const Layout layout(site, *problem, plan);
        const std::pair launch(layout.stages, site.typical(layout.clusters));
        if (!layout.is_deep_enough || std::exchange(previous, launch) == launch) continue;
        const std::string name = fmt::format(
            "wgmma {}x{}{}{}{} /{}", tile.rows(), tile.columns, tile.teams == 2 ? " in turns" : "",
            pairs ? " paired" : "", splits > 1 ? fmt::format(" split {}", splits) : "", sharing);
        choices.push_back({name, cost(site, *problem, plan, layout),
                           [=] { return generate(site, *problem, plan); }});
      }
    }
  }
}

}  // namespace stoker::cuda
