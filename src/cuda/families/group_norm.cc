#include "cuda/families/group_norm.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/math.h"

namespace stoker::cuda {
namespace {

/// A slab is at least this many channels wide, so that reads are dense, and a block spans it.
constexpr int64_t kNarrowestSlab = 32, kLargestGroup = 256;
/// A block that goes twice through more elements takes longer than a second step would.
constexpr int64_t kMostElements = 32768;

int largest_cluster(const Target& target) { return target.has_wgmma ? 8 : 1; }

/// The channels that a block takes.
struct Slab {
  Slab(const GroupNorm& norm, int width) : width(width) {
    const int64_t step = width / std::gcd(norm.group_size, width);
    groups = std::min(round_up(ceil_div(kNarrowestSlab, norm.group_size), step), norm.groups);
    count = ceil_div(norm.groups, groups);
    channels = groups * norm.group_size;
  }

  int width;
  int64_t groups, count, channels;
};

/// A vector may span groups if all that the code reads and writes runs on from one to the next.
int vector_width(const GroupNorm& norm, const program::Expression& code, int limit) {
  std::vector<int> runs = norm.runs;
  return dividing_width(program::coalesced(code, runs).shape.back(), limit);
}

Kernel generate(const Site& site, const GroupNorm& norm, const Slab& slab, int threads,
                int64_t parts) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const program::Stage& stage = site.step.stages[0];
  const bool stores_sums = stage.parts > 1;
  const bool loads_sums = stage.operands.size() > 1;
  const int cluster = stores_sums || loads_sums ? 1 : static_cast<int>(parts);
  writer.constant("kCenter", stage.as<ir::Normalize>()->center);
  writer.constant("kEpsilon", stage.as<ir::Normalize>()->epsilon);
  writer.constant("kGroups", slab.groups);
  writer.constant("kGroupSize", norm.group_size);
  writer.constant("kTeam", threads / std::bit_ceil<uint64_t>(slab.groups));
  writer.constant("kCluster", cluster);
  writer.constant("kStoredParts", loads_sums ? stage.operands[1].shape[0].value() : 0);
  writer.integer(norm.groups * norm.group_size, "channels");
  writer.integer(norm.pixels, "pixels");
  writer.integer(ir::ceil_div(norm.pixels, parts), "part_pixels");
  writer.divisor(parts, "parts");
  writer.divisor(slab.count, "slabs");
  write_functor(writer, "In", {stage.operands[0], norm.runs, slab.width});
  write_functor(writer, "Pivot", {stage.operands[0], norm.runs});
  if (stores_sums || loads_sums)
    write_functor(writer, "Sums",
                  {loads_sums ? stage.operands[1] : stage.epilogue, {1, 1, 1, 1}, 2});
  if (!stores_sums) write_functor(writer, "Out", {stage.epilogue, norm.runs, slab.width});
  return writer.finish(
      "group_norm.cuh",
      fmt::format("GroupNorm<In, Pivot, {}, {}, Params>(p).run()",
                  stores_sums || loads_sums ? "Sums" : "None", stores_sums ? "None" : "Out"),
      {.blocks = norm.images * min(norm.pixels, 1) * slab.count * parts,
       .threads = threads,
       .cluster = cluster});
}

}  // namespace

std::optional<GroupNorm> GroupNorm::of(const ir::Normalize& op, const ir::Type& operand) {
  const std::span<const Dim> shape = operand.shape;
  const int trailing = !op.axes.empty() && op.axes.back() == operand.rank() - 1 ? 1 : 0;
  const int spatial = static_cast<int>(op.axes.size()) - trailing;
  const int group_axis = operand.rank() - 1 - trailing;
  if (spatial == 0 || op.axes[0] + spatial != group_axis || op.axes[spatial - 1] >= group_axis ||
      operand.element == DataType::float64 || !ir::is_static(shape.subspan(group_axis))) {
    return std::nullopt;
  }
  const GroupNorm norm{{op.axes[0], spatial, 1 + trailing},
                       ir::product(shape.first(op.axes[0])),
                       ir::product(shape.subspan(op.axes[0], spatial)),
                       shape[group_axis].value(),
                       ir::product(shape.last(trailing)).value()};
  const bool fits = norm.groups > 0 && norm.group_size > 0 && norm.group_size <= kLargestGroup;
  return fits ? std::optional(norm) : std::nullopt;
}

std::optional<GroupNorm> GroupNorm::of(const program::Stage& stage) {
  const auto* op = stage.as<ir::Normalize>();
  if (op == nullptr) return std::nullopt;
  return of(*op, {stage.operands[0].terms.back().type, stage.operands[0].shape});
}

int64_t GroupNorm::separate_parts(const Site& site) const {
  const Slab slab(*this, 1);
  const int64_t slabs = std::max<int64_t>(site.typical(images) * slab.count, 1);
  const int64_t filling = ceil_div(int64_t{2} * site.target().multiprocessors, slabs);
  const int64_t elements = site.typical(pixels) * slab.channels;
  const int64_t cluster = largest_cluster(site.target());
  if (filling <= cluster || elements <= cluster * kMostElements) return 1;
  return std::min({filling, ceil_div(elements, kMostElements / 2), int64_t{128}});
}

void offer_group_norm(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  const std::optional<GroupNorm> norm = stage != nullptr ? GroupNorm::of(*stage) : std::nullopt;
  if (!norm) return;
  int width = vector_width(*norm, stage->operands[0], natural_width(site, stage->operands[0]));
  if (stage->parts == 1) width = vector_width(*norm, stage->epilogue, width);
  const Slab slab(*norm, width);
  const int64_t slabs = std::max<int64_t>(site.typical(norm->images) * slab.count, 1);
  const int64_t vectors = site.typical(norm->pixels) * slab.channels / width;
  const int64_t multiprocessors = site.target().multiprocessors;

  for (const int threads : {256, 512}) {
    std::vector<int64_t> counts = {stage->parts};
    if (stage->operands.size() > 1) {
      counts = {std::clamp<int64_t>(vectors / (int64_t{4} * threads), 1,
                                    ceil_div(2048 / threads * multiprocessors, slabs))};
    } else if (stage->parts == 1) {
      while (counts.back() < largest_cluster(site.target()) && counts.back() * threads < vectors)
        counts.push_back(2 * counts.back());
    }
    for (const int64_t parts : counts) {
      const int64_t each = vectors / parts;
      const int64_t cycles = std::max(ceil_div(slabs * parts, multiprocessors) * (each + 500) / 2,
                                      each * 300 / threads) +
                             (parts > 1 ? 2000 : 1500);
      choices.push_back({fmt::format("groups in {} of {}", parts, threads),
                         static_cast<double>(cycles),
                         [=] { return generate(site, *norm, slab, threads, parts); }});
    }
  }
}

}  // namespace stoker::cuda
