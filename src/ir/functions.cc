#include "ir/functions.h"

#include <array>

namespace stoker::ir {
namespace {

constexpr std::string_view formula(std::string_view text) { return text == "none" ? "" : text; }

#define STOKER_ROW(name, arity, is_predicate, on_floats, on_integers) \
  FunctionInfo{#name, arity, is_predicate, formula(#on_floats), formula(#on_integers)},
constexpr std::array kFunctions = {STOKER_FUNCTIONS(STOKER_ROW)};
#undef STOKER_ROW

}  // namespace

const FunctionInfo& info(Function function) { return kFunctions.at(static_cast<size_t>(function)); }

}  // namespace stoker::ir
