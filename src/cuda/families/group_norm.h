#pragma once

#include "cuda/families/families.h"

namespace stoker::cuda {

/// A Normalize of [images..., pixels..., groups, channels of a group] over the pixels and the last
/// axis. Where each group is one channel, that axis may be left out.
struct GroupNorm {
  /// How many axes each of the three takes.
  std::vector<int> runs;
  Dim images, pixels;
  int64_t groups, group_size;

  static std::optional<GroupNorm> of(const ir::Normalize& op, const ir::Type& operand);
  /// The same for the stage that does all of it, or either half.
  static std::optional<GroupNorm> of(const program::Stage& stage);

  /// In how many parts a step of its own should take the moments, or 1 if none should.
  int64_t separate_parts(const Site& site) const;
};

/// Whether a Softmax or a Normalize of such an operand has a kernel, as rows or as groups.
bool has_norm_kernel(const ir::Op& op, const ir::Type& operand);

}  // namespace stoker::cuda
