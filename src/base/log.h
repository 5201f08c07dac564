#pragma once

#include <fmt/core.h>

#include "stoker/log.h"

namespace stoker {

void write_log(Severity severity, std::string_view message);

template <class... Args>
void log(Severity severity, fmt::format_string<Args...> format, Args&&... args) {
  write_log(severity, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace stoker
