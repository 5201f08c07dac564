#pragma once

// Programs include this out of habit. TensorRT's own reorders weights for networks that are built
// layer by layer, which Stoker doesn't offer.

#include "NvInfer.h"
