#include "import/caffe/prototxt.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "import/capacity.h"

namespace stoker::import::caffe {

class Message::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {
    if (text_.starts_with("\xEF\xBB\xBF")) place_ = 3;  // Windows editors begin with this mark.
  }

  /// Reads fields up to `closer`, or with none, to the end.
  void read_fields(Message& message, std::optional<char> closer, int depth) {
    if (depth > kMaxNesting) refuse("messages are nested too deeply");
    while (closer ? !accept(*closer) : !at_end()) {
      const std::string name = word("a field's name");
      accept(':');
      if (!accept('[')) {
        read_value(message, name, depth);
      } else {
        for (; !accept(']'); accept(',')) read_value(message, name, depth);
      }
      if (!accept(',')) accept(';');
    }
  }

 private:
  void read_value(Message& parent, const std::string& name, int depth) {
    Message& field = parent.fields_.emplace_back();
    field.name_ = name;
    if (accept('{')) return read_fields(field, '}', depth + 1);
    if (accept('<')) return read_fields(field, '>', depth + 1);
    for (const char quote : {'"', '\''}) {
      if (!accept(quote)) continue;
      field.value_ = quoted(quote);
      return;
    }
    field.value_ = word("a value");
  }

  /// Skips blanks and comments first.
  bool at_end() {
    while ((place_ = text_.find_first_not_of(" \t\r\n\f\v", place_)) < text_.size()) {
      if (text_[place_] != '#') return false;
      place_ = text_.find_first_of("\r\n", place_);
    }
    return true;
  }

  bool accept(char wanted) {
    if (at_end() || text_[place_] != wanted) return false;
    ++place_;
    return true;
  }

  std::string word(std::string_view what) {
    if (at_end()) refuse("the text ends in the middle of a message");
    const size_t start = place_;
    const auto is_part = [](unsigned char c) {
      return std::isalnum(c) != 0 ||
             std::string_view("_+-.").find(static_cast<char>(c)) != std::string_view::npos;
    };
    while (place_ < text_.size() && is_part(text_[place_])) ++place_;
    if (place_ == start) refuse(fmt::format("{} should be here", what));
    return std::string(text_.substr(start, place_ - start));
  }

  std::string quoted(char quote) {
    std::string value;
    for (; place_ < text_.size() && text_[place_] != '\n'; ++place_) {
      if (text_[place_] == quote) {
        ++place_;
        return value;
      }
      if (text_[place_] == '\\' && place_ + 1 < text_.size()) ++place_;
      value += text_[place_];
    }
    refuse("a string has no closing quote");
  }

  [[noreturn]] void refuse(std::string_view problem) const {
    fail("line {}: {}", std::ranges::count(text_.substr(0, place_), '\n') + 1, problem);
  }

  std::string_view text_;
  size_t place_ = 0;
};

namespace {

template <class Number>
Number number_in(std::string_view name, std::string_view text) {
  std::string_view digits = text;
  if (std::is_floating_point_v<Number> && digits.ends_with('f') && !digits.ends_with("inf"))
    digits.remove_suffix(1);
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (error != std::errc() || end != digits.end()) {
    fail("{} is '{}', but must be {}", name, text,
         std::is_integral_v<Number> ? "a 32-bit integer" : "a number");
  }
  return number;
}

}  // namespace

Message Message::parse(std::string_view text) {
  Message message;
  Parser(text).read_fields(message, std::nullopt, 0);
  return message;
}

std::vector<const Message*> Message::all(std::string_view name) const {
  std::vector<const Message*> found;
  for (const Message& field : fields_) {
    if (field.name_ == name) found.push_back(&field);
  }
  return found;
}

const Message& Message::operator[](std::string_view name) const {
  static const Message kEmpty;
  return has(name) ? *all(name).back() : kEmpty;
}

std::string Message::text(std::string_view name, std::optional<std::string_view> otherwise) const {
  if (has(name)) return (*this)[name].value_;
  if (!otherwise) fail("{} is missing", name);
  return std::string(*otherwise);
}

int64_t Message::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return otherwise && !has(name) ? *otherwise : number_in<int32_t>(name, text(name));
}

double Message::real(std::string_view name, std::optional<double> otherwise) const {
  return otherwise && !has(name) ? *otherwise : number_in<double>(name, text(name));
}

bool Message::flag(std::string_view name, bool otherwise) const {
  const std::string value = text(name, otherwise ? "1" : "0");
  if (value == "true" || value == "True" || value == "t" || value == "1") return true;
  if (value == "false" || value == "False" || value == "f" || value == "0") return false;
  fail("{} is '{}', but must be true or false", name, value);
}

std::string_view Message::choice(std::string_view name,
                                 std::initializer_list<std::string_view> names,
                                 std::string_view otherwise, int first) const {
  const std::string value = text(name, otherwise);
  for (const std::string_view option : names) {
    if (value == option || value == std::to_string(first++)) return option;
  }
  fail("{} '{}' is not supported", name, value);
}

std::vector<std::string> Message::texts(std::string_view name) const {
  std::vector<std::string> values;
  for (const Message* field : all(name)) values.push_back(field->value_);
  return values;
}

std::vector<int64_t> Message::integers(std::string_view name) const {
  std::vector<int64_t> values;
  for (const Message* field : all(name)) values.push_back(number_in<int32_t>(name, field->value_));
  return values;
}

std::vector<double> Message::reals(std::string_view name) const {
  std::vector<double> values;
  for (const Message* field : all(name)) values.push_back(number_in<double>(name, field->value_));
  return values;
}

}  // namespace stoker::import::caffe
