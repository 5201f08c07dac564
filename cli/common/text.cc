#include "cli/common/text.h"

#include <charconv>
#include <cstring>
#include <fstream>

#include "cli/common/errors.h"

namespace stoker::cli {

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find_first_of(separators);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (std::string_view part : split(text, "xX,")) {
    while (part.starts_with(' ')) part.remove_prefix(1);
    while (part.ends_with(' ')) part.remove_suffix(1);
    const auto [end, error] = std::from_chars(part.begin(), part.end(), shape.emplace_back());
    if (error != std::errc{} || end != part.end() || shape.back() < 0) {
      fail<UsageError>("'{}' is not a shape. Write one like 1x3x224x224.", text);
    }
  }
  return shape;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    const bool is_control = (c < ' ' && c != '\n') || c == 0x7F;
    result += is_control ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  return result;
}

void write_text(const std::string& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << text << std::flush)) fail("Can't write {}: {}.", path, std::strerror(errno));
}

}  // namespace stoker::cli
