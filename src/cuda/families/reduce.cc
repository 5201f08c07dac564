#include <algorithm>
#include <bit>
#include <set>

#include "base/math.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

/// A reduction with its axes in the order: kept, reduced, and the contiguous one if that is kept.
struct Reduction {
  Reduction(const Site& site, const program::Stage& stage)
      : combine(stage.as<ir::Reduce>()->combine) {
    ir::Axes axes = stage.as<ir::Reduce>()->axes;
    const Shape& shape = stage.operands[0].shape;
    const int fastest = contiguous_axis(stage.operands[0]);
    keeps_columns = fastest >= 0 && std::erase(axes, fastest) == 0;
    ir::Axes order;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (axis != fastest && std::ranges::count(axes, axis) == 0) order.push_back(axis);
    }
    kept = static_cast<int>(order.size());
    order.insert(order.end(), axes.begin(), axes.end());
    if (fastest >= 0) order.push_back(fastest);
    in = program::transposed(stage.operands[0], order);
    parts = stage.parts;
    ir::Axes out_order(parts > 1 ? 1 : 0);
    for (const int axis : order) out_order.push_back(axis + (parts > 1 ? 1 : 0));
    out = program::transposed(stage.epilogue, out_order);
    reduced = static_cast<int>(order.size()) - kept - static_cast<int>(keeps_columns);
    rows = ir::product(std::span(in.shape).first(kept));
    length = ir::product(std::span(in.shape).subspan(kept, reduced));
    width = fastest >= 0 ? dividing_width(shape[fastest], natural_width(site, in)) : 1;
  }

  ir::Combine combine;
  program::Expression in, out;
  bool keeps_columns;
  int kept, reduced, width;
  int64_t parts;
  Dim rows, length;
};

Kernel generate(const Site& site, const Reduction& r, int threads, int team) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  writer.constant("kTeam", team);
  writer.integer(r.rows, "rows");
  writer.integer(r.length, "length");
  writer.integer(ir::ceil_div(r.length, r.parts * r.width) * r.width, "part_length");
  writer.divisor(r.parts, "parts");
  const int split = r.parts > 1 ? 1 : 0;
  Dim teams = r.rows;
  if (r.keeps_columns) {
    const Dim row_vectors = ir::floor_div(r.in.shape.back(), r.width);
    teams = teams * row_vectors;
    writer.divisor(row_vectors, "row_vectors");
    write_functor(writer, "In", {r.in, {r.kept, r.reduced, 1}, r.width});
    write_functor(writer, "Out", {r.out, {split, r.kept + r.reduced, 1}, r.width});
  } else {
    write_functor(writer, "In", {r.in, {r.kept, r.reduced}, r.width});
    write_functor(writer, "Out", {r.out, {split, r.kept, r.reduced}});
  }
  const std::string call = fmt::format(
      "reduce_{}<{}, In, Out>(p)", r.keeps_columns ? "columns" : "rows", combine_name(r.combine));
  return writer.finish("reduce.cuh", call,
                       {ir::ceil_div(teams, threads / team) * r.parts, threads});
}

}  // namespace

void offer_reduce(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || stage->as<ir::Reduce>() == nullptr) return;
  const Reduction r(site, *stage);
  const int64_t loads =
      std::max<int64_t>(site.typical(r.length) / r.parts / (r.keeps_columns ? 1 : r.width), 1);
  const int64_t teams = std::max<int64_t>(
      site.typical(ir::product(r.out.shape)) / (r.keeps_columns ? r.width : 1), 1);

  // Teams grow until they fill the GPU. Rows also need them wide enough to read whole sectors.
  const int64_t filling = ceil_div(int64_t{1024} * site.target().multiprocessors, teams);
  const int64_t wanted =
      std::min(ceil_div(loads, 2), std::max<int64_t>(filling, r.keeps_columns ? 1 : 32));
  std::set<std::pair<int, int>> shapes;
  for (const int across : r.keeps_columns ? std::vector{4, 32} : std::vector{1}) {
    const int widest = static_cast<int>(std::bit_ceil(std::min<uint64_t>(wanted, 512 / across)));
    // A team that stays inside a warp needs no barrier, and a small one few shuffles.
    for (const int team :
         {widest, std::min(widest, 32 / across), std::min(widest, across == 1 ? 8 : 32 / across)}) {
      const int threads = std::max(128, team * across);
      if (!shapes.emplace(threads, team).second) continue;
      choices.push_back({fmt::format("reduce by {} of {}", team, threads),
                         team == widest ? 0.0 : 1.0,
                         [=] { return generate(site, r, threads, team); }});
    }
  }
}

}  // namespace stoker::cuda
