#pragma once

#include <fmt/core.h>

#include "stoker/error.h"

namespace stoker::cli {

/// A command line that is wrong whatever the files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class Kind = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Kind(fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace stoker::cli
