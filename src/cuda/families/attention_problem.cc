#include "cuda/families/attention_problem.h"

#include <algorithm>

namespace stoker::cuda {

AttentionProblem::AttentionProblem(const Site& site, const program::Stage& stage)
    : stage(&stage),
      arithmetic(Arithmetic::of(site.settings, stage.operands[0].terms.back().type)),
      heads(stage.operands[0].shape[1]),
      queries(stage.operands[0].shape[2]),
      keys(stage.operands[1].shape[2]),
      key_size(static_cast<int>(stage.operands[0].shape[3].value())),
      value_size(static_cast<int>(stage.operands[2].shape[3].value())) {}

bool AttentionProblem::has_row_bias() const {
  return is_biased() &&
         std::ranges::any_of(stage->operands[3].indices(),
                             [](const program::Affine* index) { return index->strides[2] != 0; });
}

std::string AttentionProblem::write(KernelWriter& writer, int tile_keys) const {
  const ir::Attention& attention = *stage->as<ir::Attention>();
  writer.constant("kCausal", stage->is_causal);
  writer.constant("kKeys", tile_keys);
  // At the default precision, softmax weights keep more bits than 16-bit operands have.
  writer.constant("kWeightParts", writer.site().settings.precision == Precision::fp32 ? 2 : 1);
  writer.constant("kBiasesKeys", is_biased() && !has_row_bias());
  writer.constant("kHasWholeTiles", keys.is_multiple_of(tile_keys) && keys.is_at_least(1));
  writer.constant("kKeySize", key_size);
  writer.constant("kValueSize", value_size);
  writer.constant("kScale", fmt::format("float({})", attention.scale));
  writer.constant("kZeroesMaskedRows", attention.zero_masked_rows);
  writer.integer(queries, "queries");
  writer.integer(keys, "keys");
  if (is_biased()) write_functor(writer, "Bias", {stage->operands[3], {1, 1, 1, 1}, 2});
  write_functor(writer, "Attended", {stage->epilogue, {1, 1, 1, 1}, 8});
  return is_biased() ? "Bias, Attended" : "None, Attended";
}

}  // namespace stoker::cuda
