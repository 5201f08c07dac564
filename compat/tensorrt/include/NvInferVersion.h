#pragma once

// The version of TensorRT whose interface this is. Compile with -DNV_TENSORRT_MAJOR=7 or 8 for a
// program that was written for it. Build scripts read these lines, so they hold plain numbers.

#ifndef NV_TENSORRT_MAJOR
#define NV_TENSORRT_MAJOR 10
#endif
#ifndef NV_TENSORRT_MINOR
#define NV_TENSORRT_MINOR 0
#endif
#ifndef NV_TENSORRT_PATCH
#define NV_TENSORRT_PATCH 1
#endif
#define NV_TENSORRT_BUILD 0

#if NV_TENSORRT_MAJOR >= 10
#define NV_TENSORRT_VERSION \
  (NV_TENSORRT_MAJOR * 10000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH)
#else
#define NV_TENSORRT_VERSION (NV_TENSORRT_MAJOR * 1000 + NV_TENSORRT_MINOR * 100 + NV_TENSORRT_PATCH)
#endif

/// Defined only by Stoker's headers.
#define STOKER_TENSORRT 1
