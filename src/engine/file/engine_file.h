#pragma once

#include "base/files.h"
#include "engine/recipe.h"

namespace stoker::engine {

/// Like PNG's, it shows when a transfer has changed line ends or dropped the eighth bit.
inline constexpr std::string_view kMagic = "\x89STOKER\n";

struct EngineFile {
  Recipe recipe;
  /// Backend::save.
  std::string compiled;
};

/// True also of a file that ends within the magic number.
bool begins_as_engine_file(std::string_view bytes);

/// Equal contents give equal bytes.
std::string encode_file(const EngineFile& file);

/// The weights share `bytes`. Throws, saying what is wrong or what the bytes are instead.
EngineFile decode_file(const Bytes& bytes);

/// The caller's bytes, in memory of our own.
Bytes copy_of(std::span<const std::byte> bytes);

}  // namespace stoker::engine
