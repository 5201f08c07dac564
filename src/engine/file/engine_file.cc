#include "engine/file/engine_file.h"

#include <bit>
#include <fstream>

#include "base/hash.h"
#include "base/math.h"
#include "engine/file/enum_names.h"
#include "engine/file/graph_codec.h"
#include "engine/file/verify.h"
#include "engine/model_state.h"
#include "import/foreign.h"

namespace stoker::engine {
namespace {

constexpr uint64_t kFormatVersion = 1;

/// The manifest follows, then padding, then the data section.
struct Header {
  std::array<char, kMagic.size()> magic;
  uint64_t version;
  /// Of every byte after this field.
  uint64_t checksum;
  uint64_t file_size, manifest_size;
};
static_assert(std::endian::native == std::endian::little);

uint64_t checksum_of(std::string_view file) {
  return checksum(std::as_bytes(std::span(file.substr(offsetof(Header, file_size)))));
}

size_t data_offset(size_t manifest_size) {
  return round_up(static_cast<int64_t>(sizeof(Header) + manifest_size), kDataAlignment);
}

manifest::ManifestT make_manifest(const EngineFile& file, DataSection& data) {
  manifest::ManifestT stored;
  stored.graph = encode_graph(file.recipe.model.state().graph, data);
  stored.precision = enum_name(file.recipe.precision);
  for (const Profile& profile : file.recipe.profiles) {
    auto& ranges = stored.profiles.emplace_back(std::make_unique<manifest::ProfileT>())->ranges;
    for (const auto& [name, range] : profile) {
      ranges.push_back(std::make_unique<manifest::ShapeRangeT>(
          manifest::ShapeRangeT{{}, name, range.min, range.opt, range.max}));
    }
  }
  stored.max_batch = file.recipe.max_batch;
  for (const auto& [name, text] : file.recipe.metadata) {
    stored.metadata.push_back(std::make_unique<manifest::NoteT>(manifest::NoteT{{}, name, text}));
  }
  for (const auto& [tensor, value] : file.recipe.scales) {
    stored.scales.push_back(
        std::make_unique<manifest::ScaleT>(manifest::ScaleT{{}, tensor, value}));
  }
  stored.compiled = std::make_unique<manifest::Extent>(data.add(file.compiled));
  return stored;
}

EngineFile read_manifest(const manifest::ManifestT& stored, const Bytes& data) {
  if (!stored.graph) fail("It is damaged: it holds no graph.");
  EngineFile file{{.model = make_model(decode_graph(*stored.graph, data)),
                   .precision = enum_named<Precision>(stored.precision),
                   .max_batch = stored.max_batch}};
  for (const auto& entry : stored.profiles) {
    Profile& profile = file.recipe.profiles.emplace_back();
    for (const auto& r : entry->ranges) profile[r->input] = {r->min, r->opt, r->max};
  }
  for (const auto& note : stored.metadata) file.recipe.metadata[note->name] = note->text;
  for (const auto& scale : stored.scales) file.recipe.scales[scale->tensor] = scale->value;
  if (stored.compiled) file.compiled = slice_of(data, *stored.compiled).text();
  return file;
}

Header checked_header(const Bytes& bytes) {
  if (!begins_as_engine_file(bytes.text())) {
    import::refuse_foreign(bytes.text());
    fail("It is not a Stoker engine. If it is a model, build an engine from it.");
  }
  constexpr std::string_view kRemedy = "Copy or build it again.";
  Header header{};
  if (bytes.size < sizeof header) fail("The engine is truncated. {}", kRemedy);
  std::memcpy(&header, bytes.data.get(), sizeof header);
  if (header.version != kFormatVersion) {
    fail("The engine has format {}, and this Stoker reads format {}. Upgrade, or build it again.",
         header.version, kFormatVersion);
  }
  if (bytes.size < header.file_size) {
    fail("The engine is truncated: it has {} of its {} bytes. {}", bytes.size, header.file_size,
         kRemedy);
  }
  // Programs that embed an engine often pass a little more, such as a final zero.
  if (header.file_size < sizeof header || header.manifest_size > header.file_size ||
      data_offset(header.manifest_size) > header.file_size ||
      header.checksum != checksum_of(bytes.text().substr(0, header.file_size))) {
    fail("The engine is damaged: its checksum doesn't match. {}", kRemedy);
  }
  return header;
}

}  // namespace

bool begins_as_engine_file(std::string_view bytes) {
  return !bytes.empty() && kMagic.starts_with(bytes.substr(0, kMagic.size()));
}

std::string encode_file(const EngineFile& file) {
  DataSection data;
  const manifest::ManifestT stored = make_manifest(file, data);
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(manifest::Manifest::Pack(builder, &stored));

  Header header{.version = kFormatVersion, .manifest_size = builder.GetSize()};
  kMagic.copy(header.magic.data(), kMagic.size());
  header.file_size = data_offset(header.manifest_size) + data.size();
  std::string bytes(data_offset(header.manifest_size), '\0');
  std::memcpy(bytes.data(), &header, sizeof header);
  std::memcpy(&bytes[sizeof header], builder.GetBufferPointer(), builder.GetSize());
  data.append_to(bytes);
  header.checksum = checksum_of(bytes);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

EngineFile decode_file(const Bytes& bytes) {
  const Header header = checked_header(bytes);
  const auto* const buffer = reinterpret_cast<const uint8_t*>(bytes.data.get()) + sizeof header;
  if (!is_manifest({buffer, header.manifest_size}))
    fail("It is damaged: its manifest is not valid.");
  const size_t start = data_offset(header.manifest_size);
  return read_manifest(*manifest::UnPackManifest(buffer),
                       bytes.slice(start, header.file_size - start));
}

Bytes copy_of(std::span<const std::byte> bytes) {
  const std::shared_ptr<std::byte> memory = allocate_bytes(bytes.size());
  std::ranges::copy(bytes, memory.get());
  return {memory, bytes.size()};
}

}  // namespace stoker::engine

bool stoker::is_engine_file(const std::string& path) {
  std::string start(engine::kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return engine::begins_as_engine_file(start);
}
