#pragma once

#include "import/onnx/node.h"
#include "import/windows.h"

// The attributes that ONNX's sliding-window operators share.

namespace stoker::import::onnx {

/// A window of this size over `x`, with the node's strides, dilations and explicit pads.
Window stated_window(const Node& n, Value x, Integers size);
/// The size of the window of weights [_, _, window...].
Integers kernel_size(Value weights);

/// Whether `auto_pad` asks for a result of the input's size, but for the stride.
bool pads_to_same(const Node& n);
/// Shares `total` between the ends of one axis, with an odd element where `auto_pad` wants it.
void share_padding(const Node& n, Window& window, int axis, const Dim& total);
/// `stated_window`, with the padding that `auto_pad` means for a convolution or pool.
Window padded_window(const Node& n, Value x, Integers size);

/// The node's convolution on other operands. The bias may be null.
Value convolution(const Node& n, Value x, Value weights, Value bias);

}  // namespace stoker::import::onnx
