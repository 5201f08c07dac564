#include "cuda/families/families.h"

#include <algorithm>
#include <array>

namespace stoker::cuda {

Choices special_choices(const Site& site) {
  Choices choices;
  const program::Stage& first = site.step.stages[0];
  if (first.parts > 1 && (first.as<ir::MatMul>() != nullptr || first.as<ir::Conv>() != nullptr))
    return choices;
  for (const auto offer :
       {offer_pointwise, offer_reduce, offer_norm, offer_group_norm, offer_rows, offer_selection,
        offer_pool, offer_depthwise, offer_expand_depthwise, offer_patch_conv, offer_stream_conv,
        offer_wgmma_product, offer_product_chain, offer_projected_attention, offer_gate,
        offer_recurrence, offer_few_queries, offer_attention}) {
    offer(site, choices);
  }
  return choices;
}

Choices choices_for(const Site& site) {
  Choices choices = special_choices(site);
  if (choices.empty()) offer_tiled_product(site, choices);
  std::ranges::stable_sort(choices, {}, &Choice::cost);
  return choices;
}

const program::Stage* only_stage(const Site& site) {
  return site.step.stages.size() == 1 ? site.step.stages.data() : nullptr;
}

std::span<const Dim> result_shape(const program::Stage& stage) {
  return std::span(stage.epilogue.shape).subspan(stage.parts > 1 ? 1 : 0);
}

program::TermId handed_term(const program::Stage& stage, const program::Expression& next) {
  const program::BufferId buffer = next.terms[0].as<program::Load>()->access.buffer;
  return std::ranges::find(stage.epilogue.stores, buffer,
                           [](const program::Store& store) { return store.access.buffer; })
      ->term;
}

int contiguous_axis(const program::Expression& code) {
  // A Gather's indices come before its data, which is what counts.
  std::vector<const program::Affine*> indices = code.indices();
  for (const program::Term& term : code.terms) {
    const auto* load = term.as<program::Load>();
    if (load != nullptr && !load->lookups.empty()) indices = {&load->access.index};
  }
  for (const program::Affine* index : indices) {
    const auto unit = std::ranges::find(index->strides, Dim(1));
    if (unit != index->strides.end()) return static_cast<int>(unit - index->strides.begin());
  }
  return static_cast<int>(code.shape.size()) - 1;
}

std::string_view combine_name(ir::Combine combine) {
  static constexpr std::array kNames = {"combine::sum", "combine::product", "combine::min",
                                        "combine::max"};
  return kNames[static_cast<int>(combine)];
}

}  // namespace stoker::cuda
