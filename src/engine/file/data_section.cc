#include "engine/file/data_section.h"

#include "base/error.h"
#include "base/math.h"

namespace stoker::engine {

manifest::Extent DataSection::add(std::string_view content) {
  const auto [entry, is_new] = offsets_.emplace(content, size_);
  if (is_new) size_ += round_up(std::ssize(content), kDataAlignment);
  return {entry->second, content.size()};
}

void DataSection::append_to(std::string& file) const {
  const size_t start = file.size();
  file.resize(start + size_);
  for (const auto& [content, offset] : offsets_)
    content.copy(&file[start + offset], content.size());
}

Bytes slice_of(const Bytes& section, const manifest::Extent& extent) {
  if (extent.offset() > section.size || extent.size() > section.size - extent.offset() ||
      extent.offset() % kDataAlignment != 0) {
    fail("It is damaged: it refers to data that it doesn't hold.");
  }
  return section.slice(extent.offset(), extent.size());
}

}  // namespace stoker::engine
