#pragma once

#include <map>

#include "base/files.h"
#include "manifest_generated.h"

namespace stoker::engine {

/// Weights and kernels start at multiples of this, from the start of the file.
inline constexpr size_t kDataAlignment = 64;

/// Lays out the part of an engine file that lies outside the FlatBuffer, whose offsets have only 32
/// bits. Equal contents are stored once.
class DataSection {
 public:
  /// `content` must last until `append_to`.
  manifest::Extent add(std::string_view content);
  size_t size() const { return size_; }
  void append_to(std::string& file) const;

 private:
  std::map<std::string_view, size_t> offsets_;
  size_t size_ = 0;
};

/// Throws if the extent reaches outside the section.
Bytes slice_of(const Bytes& section, const manifest::Extent& extent);

}  // namespace stoker::engine
