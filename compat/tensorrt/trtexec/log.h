#pragma once

#include <fmt/core.h>

namespace stoker::trtexec {

/// The letter of a line's prefix.
enum class Level : char { verbose = 'V', info = 'I', warning = 'W', error = 'E' };

/// Prints each line after "[MM/DD/YYYY-HH:MM:SS] [I] ", with warnings and errors on standard error.
void write_log(Level level, std::string_view message);

/// Sends the library's messages there too.
void capture_library_log(bool verbose);

template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Level::info, fmt::vformat(format, fmt::make_format_args(args...)));
}

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write_log(Level::warning, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace stoker::trtexec
