// TensorRT's calibration cache: a line such as "TRT-8601-EntropyCalibration2", and then for each
// tensor its name, a colon, and its scale's 32 bits in hexadecimal.

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "base/files.h"
#include "engine/naming.h"
#include "stoker/calibration.h"

namespace stoker {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks(" \t\r\0", 4);  // Programs pass a C string's final zero too.
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// A name may hold any character, so the last colon counts, and a comment may follow the number.
std::optional<std::pair<std::string_view, float>> entry_in(std::string_view line) {
  constexpr size_t kDigits = 8;
  for (size_t colon = line.rfind(':'); colon != std::string_view::npos && colon > 0;
       colon = line.rfind(':', colon - 1)) {
    const std::string_view rest = trimmed(line.substr(colon + 1));
    uint32_t bits = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), bits, 16);
    const std::string_view after = trimmed({end, rest.end()});
    // Only a scale of 0 is short of digits. "12" is more likely a decimal that somebody typed.
    if (error == std::errc{} && (end - rest.begin() == kDigits || bits == 0) &&
        (after.empty() || after.starts_with('#'))) {
      return std::pair(trimmed(line.substr(0, colon)), std::bit_cast<float>(bits));
    }
  }
  return std::nullopt;
}

bool is_comment(std::string_view line) {
  return line.empty() || line.starts_with('#') || line.starts_with("// ");
}

}  // namespace

Scales parse_scales(std::string_view cache) {
  if (cache.starts_with("\xFF\xFE") || cache.starts_with("\xFE\xFF")) {
    fail("The calibration cache is in UTF-16. Save it as UTF-8.");
  }
  if (cache.starts_with(kByteOrderMark)) cache.remove_prefix(kByteOrderMark.size());
  Scales scales;
  bool has_header = false;
  for (size_t number = 1; !cache.empty(); ++number) {
    const size_t length = std::min(cache.find('\n'), cache.size());
    const std::string_view line = trimmed(cache.substr(0, length));
    cache.remove_prefix(std::min(length + 1, cache.size()));
    if (is_comment(line)) continue;
    if (!std::exchange(has_header, true)) {
      if (line.starts_with("TRT-") && line.find('\r') == std::string_view::npos) continue;
      fail("It is not a calibration cache, whose first line is like TRT-8601-EntropyCalibration2.");
    }
    const auto entry = entry_in(line);
    if (!entry) fail("Line {} of the calibration cache is not like 'name: 3c010a14'.", number);
    const auto [name, scale] = *entry;
    const float first = scales.emplace(name, scale).first->second;
    if (std::bit_cast<uint32_t>(first) != std::bit_cast<uint32_t>(scale)) {
      fail("Line {} of the calibration cache gives '{}' a second scale.", number, name);
    }
  }
  if (!has_header) fail("The calibration cache is empty.");
  return scales;
}

Scales read_scales(const std::string& path) {
  const Bytes bytes = read_file(path);
  return engine::naming_file(path, [&] { return parse_scales(bytes.text()); });
}

std::string format_scales(const Scales& scales, std::string_view algorithm) {
  std::string cache = fmt::format("TRT-8601-{}\n", algorithm);
  for (const auto& [name, scale] : scales) {
    if (name.find('\n') != std::string::npos || trimmed(name) != name || is_comment(name)) {
      fail("A calibration cache can't hold the name '{}'. Rename that tensor.", name);
    }
    cache += fmt::format("{}: {:08x}\n", name, std::bit_cast<uint32_t>(scale));
  }
  return cache;
}

void write_scales(const std::string& path, const Scales& scales) {
  write_file(path, format_scales(scales));
}

}  // namespace stoker
