// The primitives that work along whole rows and have one plain kernel each.

#include <algorithm>
#include <bit>

#include "cuda/families/families.h"
#include "ir/shape_rules.h"

namespace stoker::cuda {
namespace {

/// Writes a functor that is indexed by (row, element).
void write_rows(KernelWriter& writer, std::string_view name, const program::Expression& code) {
  write_functor(writer, name, {code, {static_cast<int>(code.shape.size()) - 1, 1}});
}

Dim row_count(const program::Stage& stage) {
  const Shape& shape = stage.epilogue.shape;
  return ir::product(std::span(shape).first(shape.size() - 1));
}

/// A thread for each element of a typical row, within what a block can have.
int threads_for(const KernelWriter& writer, const Dim& length) {
  return static_cast<int>(
      std::bit_ceil(std::clamp<uint64_t>(writer.site().typical(length), 128, 512)));
}

Kernel generate(KernelWriter& writer, const program::Stage& stage, const ir::PrefixScan& op) {
  const Dim& length = stage.epilogue.shape.back();
  writer.integer(length, "length");
  return writer.finish("prefix_scan.cuh",
                       fmt::format("prefix_scan<{}, In, Out>(p)", combine_name(op.combine)),
                       {row_count(stage), threads_for(writer, length)});
}

Kernel generate(KernelWriter& writer, const program::Stage& stage, const ir::TopK& op) {
  constexpr int kThreads = 256;
  const Dim rows = row_count(stage);
  const Dim& length = stage.operands[0].shape.back();
  const std::string arguments = fmt::format("<Order<{}>, In, Out>(p)", op.largest);
  writer.integer(rows, "rows");
  writer.divisor(length, "length");
  if (op.count != 1) {
    writer.integer(op.count, "count");
    return writer.finish("top_k.cuh", "top_k" + arguments,
                         {ir::ceil_div(rows * length, kThreads / 32), kThreads});
  }
  // A member of a team takes about 32 elements.
  const auto team = static_cast<int>(
      std::bit_ceil(std::clamp<uint64_t>(writer.site().typical(length) / 32, 1, kThreads)));
  writer.constant("kTeam", team);
  return writer.finish("top_k.cuh", "top_one" + arguments,
                       {ir::ceil_div(rows, kThreads / team), kThreads});
}

Kernel generate(KernelWriter& writer, const program::Stage& stage, const ir::Scatter& op) {
  constexpr int kTile = 2048;
  const Dim& count = stage.operands[0].shape.back();
  const Dim tiles = ir::ceil_div(op.length, kTile);
  writer.constant("kTile", kTile);
  writer.integer(count, "count");
  writer.integer(op.length, "length");
  writer.divisor(tiles, "tiles");
  write_rows(writer, "Places", stage.operands[1]);
  return writer.finish("scatter.cuh",
                       fmt::format("scatter<{}, In, Places, Out>(p)", combine_name(op.combine)),
                       {row_count(stage) * tiles, threads_for(writer, count)});
}

Kernel generate(KernelWriter& writer, const program::Stage& stage, const ir::Suppress& op) {
  const Dim& length = stage.operands[0].shape.back();
  writer.constant("kMostBoxes", ir::kMostBoxes);
  writer.integer(length, "length");
  writer.integer(op.count, "count");
  write_functor(writer, "Boxes", {stage.operands[1], {1, 1, 1}, 4});
  write_functor(writer, "Threshold", {stage.operands[2], {1}});
  return writer.finish("suppress.cuh", "suppress<In, Boxes, Threshold, Out>(p)",
                       {row_count(stage), threads_for(writer, length)});
}

template <class Primitive>
void offer(const Site& site, const program::Stage& stage, Choices& choices) {
  if (stage.as<Primitive>() == nullptr) return;
  choices.push_back({"by rows", 0, [site, &stage] {
                       KernelWriter writer(site, KernelWriter::Sizes::baked);
                       write_rows(writer, "In", stage.operands[0]);
                       write_rows(writer, "Out", stage.epilogue);
                       return generate(writer, stage, *stage.as<Primitive>());
                     }});
}

}  // namespace

void offer_rows(const Site& site, Choices& choices) {
  const program::Stage* stage = only_stage(site);
  if (stage == nullptr) return;
  offer<ir::PrefixScan>(site, *stage, choices);
  offer<ir::TopK>(site, *stage, choices);
  offer<ir::Scatter>(site, *stage, choices);
  offer<ir::Suppress>(site, *stage, choices);
}

}  // namespace stoker::cuda
