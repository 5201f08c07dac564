#pragma once

#include "cuda/codegen/writer.h"

namespace stoker::cuda {

/// Declares the device struct `Window`, whose `locate(p, pixel, tap, channel, at)` sets `at` to the
/// input's coordinates for a tap of a result's pixel, and says whether they are inside it.
void write_window(KernelWriter& writer, const ir::Window& window,
                  const std::vector<int64_t>& spread, const Shape& input,
                  std::span<const Dim> result);

/// For kernels with two spatial axes: the window's constants, and the extents and padding.
void describe_plane(KernelWriter& writer, const ir::Window& window, const Shape& input,
                    const Shape& result);

}  // namespace stoker::cuda
