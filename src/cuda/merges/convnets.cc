#include <algorithm>

#include "base/math.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

using program::Stage;
using program::Step;

/// A sum that keeps only the first and the last axis.
bool sums_pixels(const Stage& stage) {
  const auto* reduce = stage.as<ir::Reduce>();
  return reduce != nullptr && reduce->combine == ir::Combine::sum && !reduce->axes.empty() &&
         reduce->axes[0] == 1 && reduce->axes.back() == reduce->axes.size() &&
         reduce->axes.size() + 2 == stage.epilogue.shape.size();
}

bool is_depthwise(const Stage& stage) {
  const auto* conv = stage.as<ir::Conv>();
  return conv != nullptr && conv->groups > 1 && conv->window.size.size() == 2 &&
         stage.operands[1].shape.back() == 1;
}

void merge_with_producer(Editor& editor, int index) {
  const program::Expression& input = editor.step(index).stages[0].operands[0];
  const std::optional<int> producer = editor.private_producer(input, index);
  if (producer && editor.step(*producer).stages[0].epilogue.shape == input.shape)
    editor.try_merge({*producer}, index, editor.step(index));
}

}  // namespace

void merge_pool(Editor& editor, int index) {
  if (editor.step(index).stages[0].as<ir::Pool>() != nullptr) merge_with_producer(editor, index);
}

void merge_expansion(Editor& editor, int index) {
  if (is_depthwise(editor.step(index).stages[0])) merge_with_producer(editor, index);
}

void merge_partial_sums(Editor& editor, int index) {
  Step sum = editor.step(index);
  if (!sums_pixels(sum.stages[0])) return;
  program::Expression& operand = sum.stages[0].operands[0];
  const std::optional<int> producer = editor.producer(operand);
  if (!producer) return;
  Step conv = editor.step(*producer);
  if (!is_depthwise(conv.stages.back()) || conv.stages.back().epilogue.shape != operand.shape)
    return;

  // As many parts as it takes to fill the GPU, but each of many pixels.
  const Site site = editor.site(conv);
  const ir::Shape& shape = operand.shape;
  const int64_t slabs =
      std::max<int64_t>(site.typical(shape[0]) * ceil_div(site.typical(shape[3]), 64), 1);
  const int64_t filling = ceil_div(int64_t{16} * site.target().multiprocessors, slabs);
  const int64_t parts =
      std::clamp<int64_t>(std::min(filling, site.typical(shape[1] * shape[2]) / 48), 1, 128);
  const ir::Shape partial = {shape[0], parts, 1, shape[3]};
  const program::BufferId buffer =
      editor.add_buffer({program::Buffer::Kind::scratch, DataType::float32, ir::product(partial)});
  conv.stages.push_back(sum_into(operand, {1, 2}, buffer, partial));
  if (!editor.can_run(conv)) return;
  operand = load_of(buffer, operand.terms[0].type, partial);
  editor.replace(*producer, std::move(conv));
  editor.replace(index, std::move(sum));
}

void merge_gate(Editor& editor, int index) {
  const auto producer_of = [&](std::optional<int> step) {
    if (!step || editor.step(*step).stages[0].operands.size() != 2) return std::optional<int>();
    return editor.private_producer(editor.step(*step).stages[0].operands[0], *step);
  };
  const std::optional<int> first = producer_of(index);
  const std::optional<int> sum = producer_of(first);
  if (!sum || !sums_pixels(editor.step(*sum).stages[0])) return;
  editor.try_merge({*sum, *first}, index, editor.step(index));
}

}  // namespace stoker::cuda
