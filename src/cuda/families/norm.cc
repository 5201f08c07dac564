#include <algorithm>
#include <bit>
#include <utility>

#include "base/math.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

/// The most vectors that a thread keeps in registers.
constexpr int64_t kMostHeld = 8;

struct Rows {
  int axes, width;
  Dim count, length;
};

Kernel generate(const Site& site, const program::Stage& stage, const Rows& rows, int team) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const int64_t held = ceil_div(site.typical(rows.length), int64_t{team} * rows.width);
  writer.constant("kTeam", team);
  writer.constant("kHeld", rows.length.is_constant() && held <= kMostHeld ? held : 0);
  writer.integer(rows.count, "rows");
  writer.integer(rows.length, "length");
  const auto* normalize = stage.as<ir::Normalize>();
  if (normalize != nullptr) {
    writer.constant("kCenter", normalize->center);
    writer.constant("kEpsilon", normalize->epsilon);
  }
  const std::vector<int> runs = {static_cast<int>(stage.epilogue.shape.size()) - rows.axes,
                                 rows.axes};
  write_functor(writer, "In", {stage.operands[0], runs, rows.width});
  write_functor(writer, "Out", {stage.epilogue, runs, rows.width});
  const int threads = std::max(team, 128);
  return writer.finish("norm.cuh",
                       normalize != nullptr ? "normalize<In, Out>(p)" : "softmax<In, Out>(p)",
                       {ir::ceil_div(rows.count * min(rows.length, 1), threads / team), threads});
}

}  // namespace

void offer_norm(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr ||
      (stage->as<ir::Normalize>() == nullptr && stage->as<ir::Softmax>() == nullptr))
    return;
  const std::span<const Dim> shape = stage->epilogue.shape;
  const auto* normalize = stage->as<ir::Normalize>();
  const int axes = normalize != nullptr ? static_cast<int>(normalize->axes.size()) : 1;
  const int limit =
      std::max(natural_width(site, stage->operands[0]), natural_width(site, stage->epilogue));
  const Rows rows{axes, axes > 0 ? dividing_width(shape.back(), limit) : 1,
                  ir::product(shape.first(shape.size() - axes)), ir::product(shape.last(axes))};

  // Many rows want little talk between threads, and few want all their loads in flight at once.
  const int64_t vectors = std::max<int64_t>(site.typical(rows.length) / rows.width, 1);
  const bool is_few =
      site.typical(rows.count) * vectors < int64_t{1024} * site.target().multiprocessors;
  int previous = 0;
  for (const int64_t each : {1, 4}) {
    const int team =
        static_cast<int>(std::bit_ceil(std::min<uint64_t>(ceil_div(vectors, each), 512)));
    if (std::exchange(previous, team) == team) continue;
    choices.push_back({fmt::format("rows by {}", team), is_few == (each == 1) ? 0.0 : 1.0,
                       [=] { return generate(site, *stage, rows, team); }});
  }
}

}  // namespace stoker::cuda
