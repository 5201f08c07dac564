#include "cli/common/text.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "cli/common/errors.h"
#include "stoker/engine.h"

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

template <class Number>
Number parse_number(std::string_view flag, std::string_view text, Number least) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end() || !std::isfinite(number) || number < least) {
    fail<UsageError>("{} takes a number of at least {}, not '{}'.", flag, least, text);
  }
  return number;
}
template int parse_number(std::string_view, std::string_view, int);
template int64_t parse_number(std::string_view, std::string_view, int64_t);
template double parse_number(std::string_view, std::string_view, double);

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

void check_destination(const std::string& model, const std::string& destination) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (fs::equivalent(model, destination, absent) && !is_engine_file(model)) {
    fail("{} is the model itself. Give the engine another name.", destination);
  }
  const fs::path folder = fs::path(destination).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, absent)) {
    fail("Can't write {}: there is no folder {}.", destination, folder.string());
  }
}

}  // namespace stoker::cli
