#include <algorithm>
#include <bit>
#include <utility>

#include "base/math.h"
#include "cuda/families/group_norm.h"

namespace stoker::cuda {
namespace {

/// The most vectors that a thread keeps in registers, and the most single elements.
constexpr int64_t kMostHeld = 8, kMostHeldAlone = 96;

/// The stage with the axes that it works along last.
struct Rows {
  Rows(const Site& site, const program::Stage& stage) {
    const auto* normalize = stage.as<ir::Normalize>();
    const ir::Axes along =
        normalize != nullptr ? normalize->axes : ir::Axes{stage.as<ir::Softmax>()->axis};
    ir::Axes order;
    for (int axis = 0; axis < stage.epilogue.shape.size(); ++axis) {
      if (std::ranges::count(along, axis) == 0) order.push_back(axis);
    }
    runs = {static_cast<int>(order.size()), static_cast<int>(along.size())};
    order.insert(order.end(), along.begin(), along.end());
    in = program::transposed(stage.operands[0], order);
    out = program::transposed(stage.epilogue, order);
    count = ir::product(std::span(in.shape).first(runs[0]));
    length = ir::product(std::span(in.shape).last(runs[1]));
    lie_side_by_side = contiguous_axis(in) < runs[0] && Dim(kMostHeldAlone).is_at_least(length);
    const int limit = std::max(natural_width(site, in), natural_width(site, out));
    width = lie_side_by_side ? 1 : dividing_width(in.shape.back(), limit);
  }

  program::Expression in, out;
  std::vector<int> runs;
  Dim count, length;
  /// Then a thread takes a whole row, so that its neighbours' reads are next to its own.
  bool lie_side_by_side;
  int width;
};

Kernel generate(const Site& site, const program::Stage& stage, const Rows& rows, int team) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const int64_t held = ceil_div(site.typical(rows.length), int64_t{team} * rows.width);
  writer.constant("kTeam", team);
  const bool fits = rows.lie_side_by_side || held <= kMostHeld;
  writer.constant("kHeld", rows.length.is_constant() && fits ? held : 0);
  writer.integer(rows.count, "rows");
  writer.integer(rows.length, "length");
  const auto* normalize = stage.as<ir::Normalize>();
  if (normalize != nullptr) {
    writer.constant("kCenter", normalize->center);
    writer.constant("kEpsilon", normalize->epsilon);
  }
  write_functor(writer, "In", {rows.in, rows.runs, rows.width});
  write_functor(writer, "Out", {rows.out, rows.runs, rows.width});
  const int threads = std::max(team, 128);
  return writer.finish("norm.cuh",
                       normalize != nullptr ? "normalize<In, Out>(p)" : "softmax<In, Out>(p)",
                       {ir::ceil_div(rows.count * min(rows.length, 1), threads / team), threads});
}

}  // namespace

bool has_norm_kernel(const ir::Op& op, const ir::Type& operand) {
  if (const auto* softmax = std::get_if<ir::Softmax>(&op)) {
    return softmax->axis == operand.rank() - 1 ||
           Dim(kMostHeldAlone).is_at_least(operand.shape[softmax->axis]);
  }
  const auto& norm = std::get<ir::Normalize>(op);
  return (!norm.axes.empty() && norm.axes[0] + norm.axes.size() == operand.rank()) ||
         GroupNorm::of(norm, operand);
}

void offer_norm(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr || GroupNorm::of(*stage) ||
      (stage->as<ir::Normalize>() == nullptr && stage->as<ir::Softmax>() == nullptr))
    return;
  const Rows rows(site, *stage);
  if (rows.lie_side_by_side) {
    choices.push_back({"rows side by side", 0, [=] { return generate(site, *stage, rows, 1); }});
    return;
  }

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
