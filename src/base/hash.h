#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace stoker {

/// A 64-bit checksum that is the same on every machine.
uint64_t checksum(std::span<const std::byte> bytes);

/// 32 hexadecimal digits that name `content` in a cache.
std::string digest(std::string_view content);

}  // namespace stoker
