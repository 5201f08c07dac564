#include "base/log.h"

#include <mutex>

#include "base/switches.h"

namespace stoker {
namespace {

struct Log {
  std::recursive_mutex mutex;
  LogSink sink;
};

Log& the_log() {
  static auto* const log = new Log;  // Never destroyed: other destructors may still write to it.
  return *log;
}

}  // namespace

void set_log_sink(LogSink sink) {
  const std::lock_guard lock(the_log().mutex);
  the_log().sink = std::move(sink);
}

void write_log(Severity severity, std::string_view message) {
  const std::lock_guard lock(the_log().mutex);
  if (the_log().sink) {
    the_log().sink(severity, message);
  } else if (severity != Severity::verbose || debug_switch("verbose")) {
    fmt::print(stderr, "stoker: {}{}\n", severity == Severity::warning ? "warning: " : "", message);
  }
}

}  // namespace stoker
