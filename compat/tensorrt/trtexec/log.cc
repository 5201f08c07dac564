#include "compat/tensorrt/trtexec/log.h"

#include <fmt/chrono.h>

#include "cli/common/text.h"
#include "stoker/log.h"

namespace stoker::trtexec {

void write_log(Level level, std::string_view message) {
  std::FILE* const to = level == Level::verbose || level == Level::info ? stdout : stderr;
  for (const std::string_view line : cli::split(message, "\n")) {
    fmt::print(to, "[{:%m/%d/%Y-%H:%M:%S}] [{}] {}\n", fmt::localtime(std::time(nullptr)),
               static_cast<char>(level), cli::printable(line));
  }
  std::fflush(to);
}

void capture_library_log(bool verbose) {
  set_log_sink([verbose](Severity severity, std::string_view message) {
    if (severity == Severity::verbose && !verbose) return;
    write_log(severity == Severity::warning ? Level::warning
              : severity == Severity::info  ? Level::info
                                            : Level::verbose,
              fmt::format("[TRT] {}", message));
  });
}

}  // namespace stoker::trtexec
