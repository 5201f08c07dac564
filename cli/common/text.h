#pragma once

#include <string>
#include <vector>

#include "stoker/tensor.h"

namespace stoker::cli {

std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// "1x3x224x224", "1,3,224,224" or "scalar". Throws a UsageError on anything else.
Shape parse_shape(std::string_view text);

/// The value of `flag` as an int, int64_t or double. Throws a UsageError if it is none, or too
/// small.
template <class Number>
Number parse_number(std::string_view flag, std::string_view text, Number least);

/// A model's text with its control characters spelled out, so that it can't steer a terminal.
std::string printable(std::string_view text);

/// Replaces the file's content.
void write_text(const std::string& path, std::string_view text);

/// Finds out before a long build what would stop its saving, or would destroy the model.
void check_destination(const std::string& model, const std::string& destination);

}  // namespace stoker::cli
