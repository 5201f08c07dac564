#include <algorithm>

#include "base/math.h"
#include "cuda/codegen/weights.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {

void align_bias(Editor& editor, int index) {
  if (editor.step(index).stages[0].as<ir::Attention>() == nullptr) return;
  program::Step step = editor.step(index);
  std::vector<program::Expression>& operands = step.stages[0].operands;
  if (operands.size() != 4) return;
  program::Expression& bias = operands[3];
  auto* load = std::get_if<program::Load>(&bias.terms.back().value);
  if (load == nullptr) return;
  const program::Buffer buffer = editor.program().buffers[load->access.buffer];
  program::Affine& place = load->access.index;
  const auto varies_by_key = [](const program::Affine* other) { return other->strides[3] != 0; };
  if (buffer.kind != program::Buffer::Kind::constant || !varies_by_key(&place) ||
      std::ranges::count_if(bias.indices(), varies_by_key) > 1 ||
      (program::has_aligned_rows(bias.shape, place, 2) && bias.shape[3].is_multiple_of(2))) {
    return;
  }

  // The axes along which the constant is read, with the keys last.
  ir::Shape extents;
  std::vector<ir::Dim*> strides;
  for (program::Load::Lookup& lookup : load->lookups)
    extents.push_back(lookup.extent), strides.push_back(&lookup.stride);
  for (size_t axis = 0; axis < 4; ++axis) {
    if (place.strides[axis] != 0)
      extents.push_back(bias.shape[axis]), strides.push_back(&place.strides[axis]);
  }
  const auto is_constant = [](const ir::Dim* dim) { return dim->is_constant(); };
  if (!ir::is_static(extents) || !std::ranges::all_of(strides, is_constant) ||
      !place.offset.is_constant() || ir::product(extents) == 0) {
    return;
  }

  Weights weights{.source = buffer.value,
                  .offset = place.offset.value(),
                  .shape = ir::evaluate(extents),
                  .type = buffer.type};
  bias.shape[3] = extents.back() = round_up(weights.shape.back(), 2);
  weights.pitch = ir::product(extents).value();
  weights.packed_strides = ir::evaluate(program::Affine::dense(extents).strides);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    weights.strides.push_back(strides[axis]->value());
    *strides[axis] = weights.packed_strides[axis];
  }
  place.offset = 0;
  load->access.buffer =
      editor.add_buffer({.kind = buffer.kind,
                         .type = buffer.type,
                         .count = weights.pitch,
                         .value = {buffer.type, {weights.pitch}, weights.pack()}});
  editor.replace(index, std::move(step));
}

}  // namespace stoker::cuda
