#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace stoker {

/// The value of a switch in STOKER_DEBUG, a comma-separated list of `name` and `name=value`.
/// docs/debugging.md lists them.
std::optional<std::string> debug_switch(std::string_view name);

}  // namespace stoker
