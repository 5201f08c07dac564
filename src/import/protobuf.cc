#include "import/protobuf.h"

#include <bit>
#include <protozero/pbf_reader.hpp>

namespace stoker::import {
namespace {

static_assert(std::endian::native == std::endian::little, "Tensors are used as they are stored.");

Field next_field(protozero::pbf_reader& reader) {
  using enum Field::Wire;
  const auto number = static_cast<int>(reader.tag());
  switch (reader.wire_type()) {
    case protozero::pbf_wire_type::varint: return {number, varint, reader.get_uint64(), {}};
    case protozero::pbf_wire_type::fixed32: return {number, fixed32, reader.get_fixed32(), {}};
    case protozero::pbf_wire_type::fixed64: return {number, fixed64, reader.get_fixed64(), {}};
    default: break;
  }
  const protozero::data_view view = reader.get_view();
  return {number, bytes, 0, {view.data(), view.size()}};
}

}  // namespace

void Field::expect(Wire wire) const {
  if (wire_ != wire) throw Malformed(false);
}

int64_t Field::integer() const {
  expect(Wire::varint);
  return static_cast<int64_t>(scalar_);
}

float Field::real() const {
  expect(Wire::fixed32);
  return std::bit_cast<float>(static_cast<uint32_t>(scalar_));
}

std::string_view Field::bytes() const {
  expect(Wire::bytes);
  return bytes_;
}

void Field::append_to(std::vector<int64_t>& values) const {
  if (wire_ != Wire::bytes) return values.push_back(integer());
  try {
    const char* end = bytes_.data() + bytes_.size();
    for (const char* next = bytes_.data(); next != end;) {
      values.push_back(static_cast<int64_t>(protozero::decode_varint(&next, end)));
    }
  } catch (const protozero::exception&) {
    throw Malformed(false);
  }
}

template <class T>
void Field::append_fixed(std::vector<T>& values, Wire wire) const {
  const std::string_view stored =
      wire_ == wire ? std::string_view(reinterpret_cast<const char*>(&scalar_), sizeof(T))
                    : bytes();
  if (stored.size() % sizeof(T) != 0) throw Malformed(false);
  const size_t start = values.size();
  values.resize(start + stored.size() / sizeof(T));
  stored.copy(reinterpret_cast<char*>(values.data() + start), stored.size());
}

void Field::append_to(std::vector<float>& values) const { append_fixed(values, Wire::fixed32); }
void Field::append_to(std::vector<double>& values) const { append_fixed(values, Wire::fixed64); }

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    protozero::pbf_reader reader(message.data(), message.size());
    while (reader.next()) fields.push_back(next_field(reader));
  } catch (const protozero::end_of_buffer_exception&) {
    throw Malformed(true);
  } catch (const protozero::exception&) {
    throw Malformed(false);
  }
  return fields;
}

}  // namespace stoker::import
