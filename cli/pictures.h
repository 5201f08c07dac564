#pragma once

#include <filesystem>

#include "cli/options.h"

namespace stoker::cli {

bool is_named_like_picture(const std::filesystem::path& path);
bool takes_any_picture(const TensorInfo& input);

/// The model with image input at `input`, as the flags describe it. One that leaves its size open
/// gets --size, or else that of the picture `sample`.
Model with_pictures(const Model& model, const TensorInfo& input, const Options& options,
                    const std::string& sample);

/// The path itself if it is named like a PNG or JPEG file, or a folder's such files in order.
std::vector<std::string> picture_files(const std::string& path);

/// The model with image input wherever --image names an input or --input gives it a picture, if
/// that changes anything.
std::optional<Model> taking_pictures(const Model& model, const Options& options);

}  // namespace stoker::cli
