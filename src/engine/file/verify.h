#pragma once

#include <cstdint>
#include <span>

namespace stoker::engine {

/// Whether bytes, which start at a multiple of 8, are a manifest that is safe to unpack.
bool is_manifest(std::span<const uint8_t> bytes);

}  // namespace stoker::engine
