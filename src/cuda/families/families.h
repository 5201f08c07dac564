#pragma once

#include <functional>

#include "cuda/codegen/functor.h"

// A family of kernels offers a choice for each way in which it could run a step, and none for a
// step that it can't run. Every step that the fuser makes has at least one choice at every size.

namespace stoker::cuda {

struct Choice {
  /// Stable across builds: the timing cache keeps it.
  std::string name;
  /// Roughly, the cycles that it takes. It only decides which choices are worth timing.
  double cost;
  /// It may refer to the site.
  std::function<Kernel()> generate;
};
using Choices = std::vector<Choice>;

void offer_pointwise(const Site& site, Choices& choices);
void offer_reduce(const Site& site, Choices& choices);
void offer_norm(const Site& site, Choices& choices);
void offer_rows(const Site& site, Choices& choices);
void offer_selection(const Site& site, Choices& choices);
void offer_group_norm(const Site& site, Choices& choices);
void offer_pool(const Site& site, Choices& choices);
void offer_depthwise(const Site& site, Choices& choices);
void offer_expand_depthwise(const Site& site, Choices& choices);
void offer_patch_conv(const Site& site, Choices& choices);
void offer_stream_conv(const Site& site, Choices& choices);
void offer_wgmma_product(const Site& site, Choices& choices);
void offer_product_chain(const Site& site, Choices& choices);
void offer_projected_attention(const Site& site, Choices& choices);
void offer_tiled_product(const Site& site, Choices& choices);
void offer_gate(const Site& site, Choices& choices);
void offer_recurrence(const Site& site, Choices& choices);
void offer_few_queries(const Site& site, Choices& choices);
void offer_attention(const Site& site, Choices& choices);

/// The choices of every family but the general product's, which is only their fallback.
Choices special_choices(const Site& site);

/// The choices for a step, cheapest first.
Choices choices_for(const Site& site);

/// The step's stage, if it has only one.
const program::Stage* only_stage(const Site& site);

/// The shape of an anchor's whole result, even if its stage leaves it in parts.
std::span<const Dim> result_shape(const program::Stage& stage);

/// The term that a stage's epilogue hands to `next`, the following stage's operand.
program::TermId handed_term(const program::Stage& stage, const program::Expression& next);

/// The axis along which an expression's first tensor is contiguous, or else its last.
int contiguous_axis(const program::Expression& code);

/// The device struct of kernels/combine.cuh.
std::string_view combine_name(ir::Combine combine);

/// Whether attention on operands of these types has a fused kernel.
bool can_fuse_attention(const Settings& settings, std::span<const ir::Type> operands);

}  // namespace stoker::cuda
