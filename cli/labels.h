#pragma once

#include "stoker/tensor.h"

namespace stoker::cli {

/// A name a line.
std::vector<std::string> read_labels(const std::string& path);

/// Prints the best few classes of each row of each output that has a score for every label. Throws
/// if none has.
void print_top_classes(const NamedTensors& outputs, std::span<const std::string> labels);

}  // namespace stoker::cli
