#pragma once

#include "cpu/kernels/window.h"
#include "cpu/team.h"

// How products and convolutions are cut into tasks. A task takes a band of pixels and a share of
// the blocks of features. A band's input, a block's weights and their result share the second-level
// cache.

namespace stoker::cpu {

Split feature_blocks(const Geometry& g);

/// If the pixels are few and the weights are larger than the input, the threads share out the
/// blocks, so that each reads all of the input and a part of the weights. Otherwise there is one
/// share.
Split share_blocks(const Geometry& g, const Split& blocks, const Team& team);

/// In output pixels.
Grain band_grain(const Geometry& g, const Split& blocks);

/// Consecutive output pixels, with the input pixels that they need, as a convolution of their own.
struct Band {
  Geometry geometry;
  Range inputs, outputs;
};

/// Bands of whole images, or of whole lines along one image's first axis.
std::vector<Band> cut_bands(const Geometry& g, const Grain& grain, const Split& shares,
                            const Team& team);

}  // namespace stoker::cpu
