#pragma once

#include "cuda/merges/editor.h"

namespace stoker::cuda {

/// Joins steps that one kernel can run, since a dependent step costs microseconds however small it
/// is.
void merge_steps(const Settings& settings, program::Program& program);

// Each of these tries one rewrite that ends at step `index`, which has one stage.

/// A max pool joins the convolution before it.
void merge_pool(Editor& editor, int index);

/// A depthwise convolution sums its results in parts, and leaves a sum over pixels only those to
/// add.
void merge_partial_sums(Editor& editor, int index);

/// A depthwise convolution takes in the 1 x 1 convolution that widens its input.
void merge_expansion(Editor& editor, int index);

/// A sum over pixels and the two small products after it become one step.
void merge_gate(Editor& editor, int index);

/// A product whose result is only added to another's becomes more of that one's depth.
void merge_added_products(Editor& editor, int index);

/// A norm between products leaves no step. The one before writes each row's moments, and those
/// after apply them in their epilogues.
void fold_norm(Editor& editor, int index);

/// Two products of one input whose results meet in elementwise work, or the two halves of one,
/// become a product whose epilogue sees both. This step may have a norm's moments as a stage too.
void merge_gated_products(Editor& editor, int index);

/// Attention with a constant causal mask reads no mask, and skips the keys that it hides.
void drop_causal_mask(Editor& editor, int index);

/// Attention's constant bias is laid out as kernels read it, a pair of keys at a time. An odd
/// number of keys gets one more.
void align_bias(Editor& editor, int index);

/// A product's block goes on to the attention or the next product that takes its results, where the
/// costs say that is quicker. That step may also write moments.
void merge_sequel(Editor& editor, int index);

/// Small steps without anchors that wait for the same steps share one launch, as its stages.
void bundle_pointwise(Editor& editor, int index);

/// The opposite of a merge: long sums with too few results to fill the GPU are left in parts, which
/// a second step adds in a fixed order.
void split_sum(Editor& editor, int index);

}  // namespace stoker::cuda
