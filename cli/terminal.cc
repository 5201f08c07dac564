#include "cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>

#include "cli/common/text.h"
#include "stoker/log.h"

namespace stoker::cli {
namespace {

std::string_view erase_line() { return isatty(STDERR_FILENO) != 0 ? "\r\033[K" : ""; }

}  // namespace

void print_note(std::string_view message) {
  std::fflush(stdout);
  fmt::print(stderr, "{}stoker: {}\n", erase_line(), printable(message));
}

void log_to_terminal(bool verbose) {
  set_log_sink([verbose](Severity severity, std::string_view message) {
    if (severity == Severity::verbose && !verbose) return;
    print_note(fmt::format("{}{}", severity == Severity::warning ? "warning: " : "", message));
  });
}

ProgressBar::~ProgressBar() { fmt::print(stderr, "{}", erase_line()); }

Progress ProgressBar::callback() const {
  if (erase_line().empty()) return {};
  using Clock = std::chrono::steady_clock;
  return [start = Clock::now()](std::string_view phase, size_t done, size_t total) {
    const std::chrono::duration<double> elapsed = Clock::now() - start;
    if (elapsed.count() < 0.5) return;
    constexpr size_t kWidth = 30;
    const std::string bar(kWidth * std::min(done, total) / std::max<size_t>(total, 1), '#');
    fmt::print(stderr, "{}[{:.<{}}] {:3.0f} s  {} {}/{}", erase_line(), bar, kWidth,
               elapsed.count(), phase, done, total);
  };
}

}  // namespace stoker::cli
