#include "import/unsupported.h"

#include <fmt/format.h>

#include <span>

#include "base/error.h"

namespace stoker::import {

void Unsupported::refuse(std::string_view noun) const {
  if (users_.empty()) return;
  constexpr size_t kMostShown = 20;
  std::string list;
  for (const auto& [type, names] : users_) {
    const auto shown = std::span(names).first(std::min(names.size(), kMostShown));
    list += fmt::format("\n  {}, in {}{} '{}'", type, noun, names.size() > 1 ? "s" : "",
                        fmt::join(shown, "', '"));
    if (names.size() > kMostShown) list += fmt::format(" and {} more", names.size() - kMostShown);
  }
  fail("the model has operators that are not supported:{}", list);
}

}  // namespace stoker::import
