#pragma once

#include <stdexcept>

#include "stoker/export.h"

namespace stoker {

/// What every call throws on bad input or a fault. The message names the cause and the remedy.
class STOKER_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stoker
