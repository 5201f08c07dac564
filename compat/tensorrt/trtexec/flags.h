#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/common/text.h"

namespace stoker::trtexec {

/// The command line, checked against the flags of TensorRT 7 to 11. Names have no dashes here.
class Flags {
 public:
  /// Notes each hint. Throws on a flag that is unknown, or whose result Stoker can't give.
  explicit Flags(std::span<const std::string> arguments);

  /// Whether it was given, and not as `--flag=0`.
  bool has(std::string_view name) const { return values_.contains(name); }
  /// Empty if it wasn't given.
  std::string text(std::string_view name) const;
  template <class Number>
  Number number(std::string_view name, Number otherwise, Number least) const {
    return has(name) ? cli::parse_number("--" + std::string(name), text(name), least) : otherwise;
  }

  /// By profile, the values of minShapes, optShapes and maxShapes.
  using ShapeFlags = std::map<std::string, std::string, std::less<>>;
  const std::vector<ShapeFlags>& profiles() const { return profiles_; }

 private:
  void add(const std::string& argument);
  void add_shapes(std::string_view name, std::string_view value);

  std::map<std::string, std::string, std::less<>> values_;
  std::vector<ShapeFlags> profiles_;
  size_t profile_ = 0;
};

std::string help();

/// The items of `name:value,name:value`. Each splits at its last colon, and loses its quotes.
std::vector<std::pair<std::string, std::string>> parse_items(std::string_view list);

/// Whether `name` is `pattern`, in which one `*` stands for any text.
bool matches(std::string_view pattern, std::string_view name);

}  // namespace stoker::trtexec
