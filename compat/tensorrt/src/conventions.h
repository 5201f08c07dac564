#pragma once

#include "stoker/engine.h"

// What the library and trtexec both do as TensorRT does.

namespace stoker::tensorrt {

/// Keys of an engine's metadata. With the first, a batch is the largest unless the program says
/// otherwise. With the second, dimensions leave the batch out.
inline constexpr const char* kFullBatch = "tensorrt.full_batch";
inline constexpr const char* kImplicitBatch = "tensorrt.implicit_batch";
inline constexpr const char* kNetworkName = "tensorrt.name";

/// What setMaxBatchSize means to a build that has no profile.
void apply_max_batch(const Model& model, int64_t rows, BuildOptions& options);

/// The fastest precision that is allowed.
Precision choose_precision(bool fp16, bool bf16, bool tf32);

/// A step under the names of its nodes.
std::string layer_name(const StepInfo& step);
/// A JSON object, and one that has such an object for each step in "Layers".
std::string layer_json(const StepInfo& step);
std::string engine_json(const Engine& engine, std::span<const StepInfo> steps);

/// What stands in for a timing cache's bytes.
inline constexpr std::string_view kTimingCacheText =
    "Stoker keeps its timings in its own cache folder.\n";

}  // namespace stoker::tensorrt
