#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/error.h"

// Enumerators by name, so that files survive their reordering and a new one needs no table here.

namespace stoker::engine {

/// The compiler spells the template argument as "[with auto value = Enum::name]", and one that has
/// no name as "(Enum)7".
template <auto value>
constexpr auto enumerator_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const size_t start = signature.find_last_of(":)") + 1;
  return signature[start - 1] == ':' ? signature.substr(start, signature.size() - start - 1) : "";
}

template <class Enum>
static constexpr auto kEnumeratorNames = []<size_t... i>(std::index_sequence<i...>) {
  static_assert(sizeof(Enum) == 1);
  return std::array{enumerator_name<static_cast<Enum>(i)>()...};
}(std::make_index_sequence<256>());

template <class Enum>
std::string enum_name(Enum value) {
  return std::string(kEnumeratorNames<Enum>[static_cast<size_t>(value)]);
}

template <class Enum>
Enum enum_named(std::string_view name) {
  const auto& names = kEnumeratorNames<Enum>;
  const auto found = std::ranges::find(names, name);
  if (name.empty() || found == names.end()) fail("It uses '{}', which needs a newer Stoker.", name);
  return static_cast<Enum>(found - names.begin());
}

}  // namespace stoker::engine
