#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace stoker::import {

/// Bytes that aren't the protocol buffer that they should be.
class Malformed : public Error {
 public:
  explicit Malformed(bool is_cut_short)
      : Error(is_cut_short ? "it ends in the middle of a record, so it is cut short or damaged"
                           : "it is damaged, or in another format") {}
};

/// One field of a binary protocol buffer. Reading it as what it isn't throws Malformed.
class Field {
 public:
  enum class Wire : uint8_t { varint, fixed32, fixed64, bytes };

  Field(int number, Wire wire, uint64_t scalar, std::string_view bytes)
      : number_(number), wire_(wire), scalar_(scalar), bytes_(bytes) {}

  int number() const { return number_; }
  int64_t integer() const;
  float real() const;
  std::string_view bytes() const;

  /// A repeated field's values, packed or not.
  void append_to(std::vector<int64_t>& values) const;
  void append_to(std::vector<float>& values) const;
  void append_to(std::vector<double>& values) const;

 private:
  void expect(Wire wire) const;
  template <class T>
  void append_fixed(std::vector<T>& values, Wire wire) const;

  int number_;
  Wire wire_;
  uint64_t scalar_;
  std::string_view bytes_;
};

/// A message's fields in the order of the bytes, which they point into.
std::vector<Field> fields_of(std::string_view message);

}  // namespace stoker::import
