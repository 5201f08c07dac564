#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "stoker/export.h"

namespace stoker {

enum class Severity : uint8_t { verbose, info, warning };

using LogSink = std::function<void(Severity, std::string_view)>;

/// Sends the process's messages to `sink`, one call at a time. An empty sink restores the default,
/// which prints all but the verbose ones to standard error.
STOKER_API void set_log_sink(LogSink sink);

}  // namespace stoker
