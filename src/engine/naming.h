#pragma once

#include <string>

#include "base/error.h"

namespace stoker::engine {

/// Calls `read`, and puts the file's name before any error that it throws.
template <class Read>
auto naming_file(const std::string& path, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    fail("{}: {}", path, error.what());
  }
}

}  // namespace stoker::engine
