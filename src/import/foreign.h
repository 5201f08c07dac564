#pragma once

#include <string_view>

namespace stoker::import {

/// Throws, with the remedy, if a file that did not parse is something that people mistake for one.
void refuse_foreign(std::string_view file);

}  // namespace stoker::import
