// FlatBuffers' verifier lets a list of 64-bit numbers start at any multiple of 4, so that is
// checked here.

#include "engine/file/verify.h"

#include <algorithm>

#include "manifest_generated.h"

namespace stoker::engine {
namespace {

template <class T>
bool is_aligned(const flatbuffers::Vector<T>* list) {
  return list == nullptr || list->size() == 0 || reinterpret_cast<uintptr_t>(list->Data()) % 8 == 0;
}

template <class Table>
bool all_of(const flatbuffers::Vector<flatbuffers::Offset<Table>>* list, const auto& holds) {
  return list == nullptr || std::all_of(list->begin(), list->end(), holds);
}

bool is_sound(const manifest::Attribute* attribute) {
  return is_aligned(attribute->integers()) && is_aligned(attribute->reals()) &&
         is_aligned(attribute->data()) && all_of(attribute->fields(), is_sound);
}

bool has_sound_attributes(const manifest::Node* node) {
  return all_of(node->attributes(), is_sound);
}

bool has_sound_ranges(const manifest::Profile* profile) {
  return all_of(profile->ranges(), [](const manifest::ShapeRange* range) {
    return is_aligned(range->min()) && is_aligned(range->opt()) && is_aligned(range->max());
  });
}

}  // namespace

bool is_manifest(std::span<const uint8_t> bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return false;
  constexpr int kMostDepth = 64;
  // Each takes 8 bytes with its offset. Tables that are shared could unpack to far more.
  const auto most_tables = static_cast<flatbuffers::uoffset_t>(bytes.size() / 8);
  flatbuffers::Verifier verifier(bytes.data(), bytes.size(), kMostDepth, most_tables);
  if (!manifest::VerifyManifestBuffer(verifier)) return false;
  const manifest::Manifest& root = *manifest::GetManifest(bytes.data());
  return all_of(root.profiles(), has_sound_ranges) &&
         (root.graph() == nullptr || all_of(root.graph()->nodes(), has_sound_attributes));
}

}  // namespace stoker::engine
