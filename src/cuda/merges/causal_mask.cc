#include <algorithm>

#include "cuda/codegen/weights.h"
#include "cuda/merges/merges.h"

namespace stoker::cuda {
namespace {

/// No score makes up for a bias below this, so its key's weight is exactly zero.
constexpr float kHidden = -1e30F;

bool is_causal(const Weights& mask) {
  const int64_t queries = mask.shape[0];
  const int64_t keys = mask.shape[1];
  if (keys < queries) return false;
  std::vector<float> values(queries * keys);
  convert(mask.dense().data.get(), mask.source.type, values.data(), DataType::float32,
          values.size());
  for (int64_t query = 0; query < queries; ++query) {
    const std::span<const float> row = std::span(values).subspan(query * keys, keys);
    const int64_t seen = query + keys - queries + 1;
    if (!std::ranges::all_of(row.first(seen), [](float bias) { return bias == 0; }) ||
        !std::ranges::all_of(row.subspan(seen), [](float bias) { return bias <= kHidden; })) {
      return false;
    }
  }
  return true;
}

}  // namespace

void drop_causal_mask(Editor& editor, int index) {
  if (editor.step(index).stages[0].as<ir::Attention>() == nullptr) return;
  program::Step step = editor.step(index);
  program::Stage& stage = step.stages[0];
  if (stage.operands.size() != 4) return;
  program::Expression bias = stage.operands[3];
  ir::Shape& strides = bias.indices()[0]->strides;
  if (strides[0] != 0 || strides[1] != 0) return;
  strides.erase(strides.begin(), strides.begin() + 2);
  bias.shape.erase(bias.shape.begin(), bias.shape.begin() + 2);
  const std::optional<Weights> mask = Weights::of(editor.program(), bias);
  if (!mask || !is_causal(*mask)) return;
  stage.operands.pop_back();
  stage.is_causal = true;
  editor.replace(index, std::move(step));
}

}  // namespace stoker::cuda
