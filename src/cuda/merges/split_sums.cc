#include <algorithm>

#include "base/math.h"
#include "cuda/families/group_norm.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

/// Into how many parts a stage's sums must go for it to fill the GPU, each still worth a block.
int64_t parts_of(const Site& site, const program::Stage& stage) {
  const int64_t results = std::max<int64_t>(site.typical(ir::product(stage.epilogue.shape)), 1);
  const int64_t multiprocessors = site.target().multiprocessors;
  if (stage.as<ir::Reduce>() != nullptr) {
    const int64_t elements = site.typical(ir::product(stage.operands[0].shape));
    const int64_t blocks = ceil_div(results, 32);
    return std::min(
        {4 * multiprocessors / blocks, elements / blocks / 32768, elements / results / 512});
  }
  const bool is_matmul = stage.as<ir::MatMul>() != nullptr;
  if ((!is_matmul && stage.as<ir::Conv>() == nullptr) || !special_choices(site).empty()) return 1;
  const std::span<const Dim> right = stage.operands[1].shape;
  const int64_t depth =
      site.typical(is_matmul ? stage.operands[0].shape.back() : ir::product(right.subspan(1)));
  const int64_t columns = std::max<int64_t>(site.typical(stage.epilogue.shape.back()), 1);
  const int64_t blocks = ceil_div(results / columns, 64) * ceil_div(columns, 64);
  return std::min<int64_t>({3 * multiprocessors / std::max<int64_t>(blocks, 1), depth / 96, 64});
}

/// The second step is the norm again, with the moments' parts as one more operand.
void split_moments(Editor& editor, int index, const GroupNorm& norm) {
  program::Step second = editor.step(index);
  const int64_t parts = norm.separate_parts(editor.site(second));
  if (parts < 2 || second.stages[0].parts > 1) return;
  const Shape partial = {parts, norm.images, norm.groups, 2};
  const program::BufferId buffer =
      editor.add_buffer({program::Buffer::Kind::scratch, DataType::float32, ir::product(partial)});
  program::Step first = second;
  first.stages[0].parts = parts;
  first.stages[0].epilogue = sum_into({}, {}, buffer, partial).epilogue;
  second.stages[0].operands.push_back(load_of(buffer, DataType::float32, partial));
  second.after = {editor.add(std::move(first))};
  editor.replace(index, std::move(second));
}

}  // namespace

void split_sum(Editor& editor, int index) {
  if (const std::optional<GroupNorm> norm = GroupNorm::of(editor.step(index).stages[0]))
    return split_moments(editor, index, *norm);
  program::Step first = editor.step(index);
  program::Stage& stage = first.stages[0];
  if (!stage.anchor || stage.parts > 1) return;
  const int64_t parts = parts_of(editor.site(first), stage);
  if (parts < 2) return;

  const DataType type = stage.epilogue.terms[0].type;
  Shape partial = stage.epilogue.shape;
  partial.insert(partial.begin(), parts);
  const program::BufferId buffer =
      editor.add_buffer({program::Buffer::Kind::scratch, is_half(type) ? DataType::float32 : type,
                         ir::product(partial)});
  Shape whole = partial;
  whole[0] = 1;
  const auto* reduce = stage.as<ir::Reduce>();
  program::Stage total{ir::Reduce{reduce != nullptr ? reduce->combine : ir::Combine::sum, {0}},
                       {load_of(buffer, type, partial)},
                       program::reshaped(stage.epilogue, whole).value()};
  stage.parts = parts;
  stage.epilogue = {
      partial, {stage.epilogue.terms[0]}, {{0, {buffer, program::Affine::dense(partial)}}}};
  ir::Origins origins = first.origins;
  editor.replace(index, {{std::move(total)}, std::move(origins), {editor.add(std::move(first))}});
}

}  // namespace stoker::cuda
