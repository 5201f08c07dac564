#include "base/switches.h"

#include <cstdlib>
#include <sstream>

namespace stoker {

std::optional<std::string> debug_switch(std::string_view name) {
  const char* list = std::getenv("STOKER_DEBUG");
  if (list == nullptr) return std::nullopt;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    if (item.substr(0, equals) != name) continue;
    return equals == std::string::npos ? "" : item.substr(equals + 1);
  }
  return std::nullopt;
}

}  // namespace stoker
