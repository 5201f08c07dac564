#pragma once

#include "cli/options.h"

namespace stoker::cli {

/// The path itself if it is named like a PNG or JPEG file, or a folder's such files in order.
std::vector<std::string> picture_files(const std::string& path);

/// The model with image input wherever --image names an input or --input gives it a picture, if
/// that changes anything.
std::optional<Model> taking_pictures(const Model& model, const Options& options);

}  // namespace stoker::cli
