#pragma once

#include "NvInfer.h"

/// Most programs call this whether or not their model needs a plugin, so it succeeds. Stoker has no
/// plugins, and the parser names each node that would need one.
extern "C" TENSORRTAPI bool initLibNvInferPlugins(void* logger, char const* libraryNamespace);
