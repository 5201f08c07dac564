// The primitives that pick the best elements of rows.

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/math.h"
#include "cuda/families/families.h"
#include "ir/shape_rules.h"

namespace stoker::cuda {
namespace {

struct Rows {
  Rows(const Site& site, const program::Stage& stage)
      : stage(&stage),
        axes(static_cast<int>(stage.epilogue.shape.size()) - 1),
        count(ir::product(std::span(stage.epilogue.shape).first(axes))),
        length(stage.operands[0].shape.back()),
        wanted(stage.epilogue.shape.back()),
        is_dense(contiguous_axis(stage.operands[0]) == axes),
        width(is_dense ? dividing_width(length, natural_width(site, stage.operands[0])) : 1) {}

  /// Writes the extents, and functors that are indexed by (row, element) and (row, rank).
  KernelWriter begin(const Site& site, int read_width) const {
    KernelWriter writer(site, KernelWriter::Sizes::baked);
    writer.integer(count, "rows");
    writer.integer(length, "length");
    writer.integer(wanted, "count");
    write_functor(writer, "In", {stage->operands[0], {axes, 1}, read_width});
    write_functor(writer, "Out", {stage->epilogue, {axes, 1}});
    return writer;
  }

  Kernel finish_top(KernelWriter& writer, std::string_view kernel, const Kernel::Grid& grid) const {
    const bool largest = stage->as<ir::TopK>()->largest;
    return writer.finish("top_k.cuh", fmt::format("{}<Order<{}>, In, Out>(p)", kernel, largest),
                         grid);
  }

  const program::Stage* stage;
  int axes;
  Dim count, length, wanted;
  bool is_dense;
  int width;
};

Kernel generate_top_one(const Site& site, const Rows& rows) {
  constexpr int kThreads = 256;
  // A member takes about 8 loads. Rows that lie side by side are read best by a thread each.
  int64_t members = site.typical(rows.length) / rows.width / 8;
  if (!rows.is_dense) {
    const int64_t threads = int64_t{512} * site.target().multiprocessors;
    members = std::min(members, threads / std::max<int64_t>(site.typical(rows.count), 1));
  }
  const auto team = static_cast<int>(std::bit_ceil(std::clamp<uint64_t>(members, 1, kThreads)));
  KernelWriter writer = rows.begin(site, rows.width);
  writer.constant("kTeam", team);
  return rows.finish_top(writer, "top_one", {ir::ceil_div(rows.count, kThreads / team), kThreads});
}

Kernel generate_by_counting(const Site& site, const Rows& rows) {
  constexpr int kThreads = 256;
  KernelWriter writer = rows.begin(site, 1);
  writer.divisor(rows.length, "elements");
  return rows.finish_top(writer, "top_by_counting",
                         {ir::ceil_div(rows.count * rows.length, kThreads / 32), kThreads});
}

void offer_top_k(const Site& site, const Rows& rows, Choices& choices) {
  const auto real = [&](const Dim& dim) { return std::max<double>(site.typical(dim), 1); };
  const double length = real(rows.length);
  const double wanted = real(rows.wanted);
  const double each = real(rows.count) / site.target().multiprocessors;
  const double looked_at = std::min(length, 128 + wanted * (1 + std::log(length / wanted)));
  choices.push_back({"top by counting", each * length * looked_at / 8 + 3 * length,
                     [=] { return generate_by_counting(site, rows); }});

  const DataType type = rows.stage->operands[0].terms.back().type;
  if (size_of(type) > 4 || site.settings.is_wide) return;
  for (const int threads : {128, 1024}) {
    const double sweeps = std::ceil(2 * wanted / threads);
    const double work = each * (length / 4 + 6 * threads);
    const double latency = 100 * length / threads + 4000;
    choices.push_back({fmt::format("top by {}", threads), sweeps * std::max(work, latency), [=] {
                         KernelWriter writer = rows.begin(site, std::min(rows.width, 4));
                         return rows.finish_top(writer, "top_by_sorting", {rows.count, threads});
                       }});
  }
}

Kernel generate_suppress(const Site& site, const Rows& rows) {
  KernelWriter writer = rows.begin(site, std::min(rows.width, 4));
  writer.constant("kMostBoxes", rows.length.is_constant()
                                    ? round_up(std::max<int64_t>(rows.length.value(), 1), 32)
                                    : ir::kMostBoxes);
  write_functor(writer, "Boxes", {rows.stage->operands[1], {1, 1, 1}, 4});
  write_functor(writer, "Threshold", {rows.stage->operands[2], {1}});
  const auto threads = std::bit_ceil(std::clamp<uint64_t>(2 * site.typical(rows.length), 128, 512));
  return writer.finish("suppress.cuh", "suppress<In, Boxes, Threshold, Out>(p)",
                       {rows.count, static_cast<int>(threads)});
}

}  // namespace

void offer_selection(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr) return;
  if (stage->as<ir::Suppress>() != nullptr) {
    choices.push_back({"suppress", 0, [=] { return generate_suppress(site, {site, *stage}); }});
  } else if (const auto* op = stage->as<ir::TopK>(); op != nullptr && op->count == 1) {
    choices.push_back({"top one", 0, [=] { return generate_top_one(site, {site, *stage}); }});
  } else if (op != nullptr) {
    offer_top_k(site, {site, *stage}, choices);
  }
}

}  // namespace stoker::cuda
