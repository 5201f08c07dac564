// The primitives that go along whole rows in order.

#include <algorithm>
#include <bit>
#include <numeric>

#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

/// Writes a functor that is indexed by (row, element).
void write_rows(KernelWriter& writer, std::string_view name, const program::Expression& code,
                int width = 1) {
  write_functor(writer, name, {code, {static_cast<int>(code.shape.size()) - 1, 1}, width});
}

Dim row_count(const program::Stage& stage) {
  const Shape& shape = stage.epilogue.shape;
  return ir::product(std::span(shape).first(shape.size() - 1));
}

/// A thread for each of so many vectors, within what a block can have.
int threads_for(int64_t vectors) {
  return static_cast<int>(std::bit_ceil(std::clamp<uint64_t>(vectors, 64, 512)));
}

std::string scan_call(std::string_view kernel, const program::Stage& stage) {
  return fmt::format("{}<{}, In, Out>(p)", kernel,
                     combine_name(stage.as<ir::PrefixScan>()->combine));
}

Kernel scan_rows(const Site& site, const program::Stage& stage) {
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Dim& length = stage.epilogue.shape.back();
  const int width = dividing_width(length, natural_width(site, stage.operands[0]));
  writer.integer(length, "length");
  write_rows(writer, "In", stage.operands[0], width);
  write_rows(writer, "Out", stage.epilogue, width);
  return writer.finish("prefix_scan.cuh", scan_call("scan_rows", stage),
                       {row_count(stage), threads_for(site.typical(length) / width)});
}

Kernel scan_columns(const Site& site, const program::Stage& stage, int axis, int width) {
  constexpr int kThreads = 128;
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const Shape& shape = stage.epilogue.shape;
  const int outer = static_cast<int>(shape.size()) - 2;
  ir::Axes order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const program::Expression in = program::transposed(stage.operands[0], order);
  const Dim rows = ir::product(std::span(in.shape).first(outer));
  const Dim row_vectors = ir::floor_div(shape[axis], width);
  writer.integer(rows, "rows");
  writer.integer(shape.back(), "length");
  writer.divisor(row_vectors, "row_vectors");
  write_functor(writer, "In", {in, {outer, 1, 1}, width});
  write_functor(writer, "Out", {program::transposed(stage.epilogue, order), {outer, 1, 1}, width});
  return writer.finish("prefix_scan.cuh", scan_call("scan_columns", stage),
                       {ir::ceil_div(rows * row_vectors, kThreads), kThreads});
}

void offer_scan(const Site& site, const program::Stage& stage, Choices& choices) {
  choices.push_back({"scan of rows", 1, [site, &stage] { return scan_rows(site, stage); }});
  const Shape& shape = stage.epilogue.shape;
  const int axis = contiguous_axis(stage.operands[0]);
  if (axis + 1 == shape.size()) return;
  const int64_t columns = site.typical(row_count(stage));
  const bool is_plenty = columns >= int64_t{2048} * site.target().multiprocessors;
  const int width = dividing_width(shape[axis], is_plenty ? 4 : 2);
  choices.push_back({"scan of columns", columns >= site.typical(shape.back()) ? 0.5 : 2,
                     [=, &stage] { return scan_columns(site, stage, axis, width); }});
}

Kernel scatter(const Site& site, const program::Stage& stage) {
  constexpr int kTile = 2048;
  KernelWriter writer(site, KernelWriter::Sizes::baked);
  const ir::Scatter& op = *stage.as<ir::Scatter>();
  const Dim& count = stage.operands[0].shape.back();
  const Dim tiles = ir::ceil_div(op.length, kTile);
  writer.constant("kTile", kTile);
  writer.integer(count, "count");
  writer.integer(op.length, "length");
  writer.divisor(tiles, "tiles");
  write_rows(writer, "In", stage.operands[0]);
  write_rows(writer, "Places", stage.operands[1]);
  write_rows(writer, "Out", stage.epilogue);
  return writer.finish("scatter.cuh",
                       fmt::format("scatter<{}, In, Places, Out>(p)", combine_name(op.combine)),
                       {row_count(stage) * tiles, threads_for(site.typical(count))});
}

}  // namespace

void offer_rows(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr) return;
  if (stage->as<ir::PrefixScan>() != nullptr) offer_scan(site, *stage, choices);
  if (stage->as<ir::Scatter>() != nullptr)
    choices.push_back({"scatter", 0, [=] { return scatter(site, *stage); }});
}

}  // namespace stoker::cuda
