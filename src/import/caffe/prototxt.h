#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stoker::import::caffe {

/// A message in protobuf's text format, read without a schema. What is required but absent throws,
/// as does a value of the wrong kind.
class Message {
 public:
  /// Throws, naming the line, if the text is not well formed.
  static Message parse(std::string_view text);

  bool has(std::string_view name) const { return !all(name).empty(); }
  /// The fields of this name, in order.
  std::vector<const Message*> all(std::string_view name) const;
  /// An empty message if there is none.
  const Message& operator[](std::string_view name) const;

  std::string text(std::string_view name, std::optional<std::string_view> otherwise = {}) const;
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  double real(std::string_view name, std::optional<double> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  /// The enumerator that a field gives by name or number. `names` has them from number `first` on.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> names,
                          std::string_view otherwise, int first = 0) const;

  std::vector<std::string> texts(std::string_view name) const;
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;

 private:
  class Parser;

  /// A field has either a value or fields of its own.
  std::string name_, value_;
  std::vector<Message> fields_;
};

}  // namespace stoker::import::caffe
