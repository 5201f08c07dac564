#pragma once

#include <fmt/core.h>

#include "stoker/error.h"

namespace stoker {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args args);

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_error(format, fmt::make_format_args(args...));
}

}  // namespace stoker
