#pragma once

#include <span>
#include <string_view>

#include "ir/graph.h"

// The rewrites that `optimize` runs. Each keeps the graph's values up to rounding, whichever others
// have run, and takes time linear in the graph's size. Each is defined in the file of its name.

namespace stoker::passes {

/// GELU, in its erf and tanh forms, and SiLU become one function each.
ir::Graph recognize_activations(const ir::Graph& graph);

/// Spelled-out layer, group and RMS norms become Normalize, and exp / sum(exp) becomes Softmax.
ir::Graph recognize_norms(const ir::Graph& graph);

/// A product of a softmax of a product becomes Attention, with its scales and masks.
ir::Graph recognize_attention(const ir::Graph& graph);

/// A product of a one-hot encoding and a table becomes a Gather.
ir::Graph recognize_lookups(const ir::Graph& graph);

/// Moves each Transpose towards the outputs, so that it meets and cancels its inverse.
ir::Graph sink_transposes(const ir::Graph& graph);

/// Where a transposed activation is flattened for a product, permutes the weights instead.
ir::Graph permute_weights(const ir::Graph& graph);

/// A convolution of a few channels over three spatial axes becomes one over two, whose channels are
/// the planes under a window.
ir::Graph stack_planes(const ir::Graph& graph);

/// Moves each Reshape towards the outputs, so that elementwise work sits directly on its anchor.
ir::Graph sink_reshapes(const ir::Graph& graph);

/// Moves of whole rows that no strides can express, such as cutting an image into windows, become
/// one Gather, which goes before a norm that precedes them.
ir::Graph gather_rows(const ir::Graph& graph);

/// Work on reordered rows is done in their earlier order, so that it joins the product before it
/// and the Gather meets the next one.
ir::Graph sink_gathers(const ir::Graph& graph);

/// Merges a Concat into the only one that reads it, and builds each on an earlier one with the same
/// first parts. A list of features that keeps growing then needs just one buffer.
ir::Graph regroup_concats(const ir::Graph& graph);

/// A Concat of functions of one value's slices becomes a choice by position between the functions.
/// Slices that are out of order, as in a roll, are put in order by a Gather.
ir::Graph rejoin_slices(const ir::Graph& graph);

/// Does elementwise work on a Concat's parts instead, if it can then join their anchors.
ir::Graph distribute_over_concat(const ir::Graph& graph);

/// A Pad with zeros becomes part of the Conv that reads it.
ir::Graph fold_padding(const ir::Graph& graph);

/// A norm's scale and shift go into the weights of the products that read it, if nothing else does.
ir::Graph fold_norm_scales(const ir::Graph& graph);

/// Constant scales go into the weights before them, and chains of scales and shifts become one.
ir::Graph fold_scales(const ir::Graph& graph);

/// Products or convolutions of one input become one, with their biases and activations, and Slices.
ir::Graph merge_siblings(const ir::Graph& graph);

/// Attention reads keys and values that several heads share, and a constant bias that repeats along
/// the batch, where they are and not from copies. Such heads of one query each become one head.
ir::Graph share_repeats(const ir::Graph& graph);

/// A convolution of a few channels whose windows don't overlap becomes a product of its patches.
ir::Graph multiply_patches(const ir::Graph& graph);

/// A transposed convolution becomes an ordinary one with more channels, which multiplies no zeros
/// between the inputs, and a Gather.
ir::Graph fold_spreads(const ir::Graph& graph);

/// A Gather that only repeats each element, as a nearest-neighbour enlargement does, becomes a
/// Broadcast. Whoever computes the elements can then store each several times.
ir::Graph broadcast_repeats(const ir::Graph& graph);

/// Where only a Slice of a value is used, such as one token's, computes only that part.
ir::Graph hoist_slices(const ir::Graph& graph);

/// Quantising becomes a multiplication, a rounding and a Cast, whose saturation stands for a ReLU.
/// Codes move to the 8-bit type in which their zero point is 0, if there is one.
ir::Graph simplify_quantization(const ir::Graph& graph);

/// A product of dequantised 8-bit codes, with weights that are 8-bit multiples of a step for each
/// channel, becomes a product of integers.
ir::Graph multiply_integers(const ir::Graph& graph);

/// The scales, biases and residuals after an integer product become one multiply-add for each term.
ir::Graph fold_dequantization(const ir::Graph& graph);

struct Rewrite {
  std::string_view name;
  ir::Graph (*run)(const ir::Graph& graph);
};

/// What `optimize` runs, in order.
std::span<const Rewrite> pipeline();

}  // namespace stoker::passes
