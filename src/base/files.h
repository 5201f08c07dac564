#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace stoker {

/// Immutable bytes that share the ownership of whatever holds them.
struct Bytes {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  std::span<const std::byte> span() const { return {data.get(), size}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  Bytes slice(size_t offset, size_t count) const { return {{data, data.get() + offset}, count}; }
};

/// Uninitialised memory, aligned to 64 bytes.
std::shared_ptr<std::byte> allocate_bytes(size_t size);

/// A private copy of a whole file, which later changes to the file don't reach.
Bytes read_file(const std::string& path);

/// Writes `parts` beside `path` and renames the result, so readers see the old file or the new one.
void write_file(const std::string& path, std::span<const std::string_view> parts);
void write_file(const std::string& path, std::string_view content);

}  // namespace stoker
