#include "import/onnx/tensor.h"

#include <charconv>
#include <cstring>
#include <filesystem>

#include "base/math.h"
#include "import/capacity.h"
#include "import/protobuf.h"

namespace stoker::import::onnx {

/// The fields of a TensorProto.
struct TensorReader::Stored {
  std::string_view name;
  int64_t type = 0;
  std::vector<int64_t> shape;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;

  explicit Stored(std::string_view message) {
    for (const Field& field : fields_of(message)) {
      switch (field.number()) {
        case 1: field.append_to(shape); break;
        case 2: type = field.integer(); break;
        case 4: field.append_to(floats); break;
        case 5:
        case 7:
        case 11: field.append_to(integers); break;
        case 8: name = field.bytes(); break;
        case 9: raw = field.bytes(); break;
        case 10: field.append_to(doubles); break;
        case 13: add_external(field.bytes()); break;
        case 14: is_external = field.integer() == 1; break;
        default: break;
      }
    }
  }

  void add_external(std::string_view message) {
    std::string_view key, value;
    for (const Field& field : fields_of(message))
      (field.number() == 1 ? key : value) = field.bytes();
    external[key] = value;
  }

  size_t external_number(std::string_view key, size_t otherwise) const {
    if (!external.contains(key)) return otherwise;
    const std::string_view text = external.at(key);
    size_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) fail("its {} '{}' is not a size", key, text);
    return number;
  }
};

namespace {

Bytes copy_of(const void* data, size_t size) {
  auto copy = allocate_bytes(size);
  if (size > 0) std::memcpy(copy.get(), data, size);
  return {std::move(copy), size};
}

/// The low `width` bytes of each integer, which is how ONNX lists all that isn't a float or double.
Bytes low_bytes(const std::vector<int64_t>& integers, size_t width) {
  auto bytes = allocate_bytes(integers.size() * width);
  for (size_t i = 0; i < integers.size(); ++i) {
    std::memcpy(bytes.get() + i * width, &integers[i], width);
  }
  return {std::move(bytes), integers.size() * width};
}

/// Gives each element of `bits` bits a byte of its own.
Bytes unpacked(const Bytes& packed, size_t count, int bits, bool is_signed) {
  auto bytes = allocate_bytes(count);
  const int sign = is_signed ? 1 << (bits - 1) : 0;
  for (size_t i = 0; i < count; ++i) {
    const int code = static_cast<int>(packed.span()[i * bits / 8]) >> (i * bits % 8);
    bytes.get()[i] = static_cast<std::byte>(((code & ((1 << bits) - 1)) ^ sign) - sign);
  }
  return {std::move(bytes), count};
}

/// A boolean must be 0 or 1, whatever the file has.
Bytes normalized_booleans(const Bytes& stored) {
  auto bytes = allocate_bytes(stored.size);
  convert(stored.data.get(), DataType::uint8, bytes.get(), DataType::boolean, stored.size);
  return {std::move(bytes), stored.size};
}

}  // namespace

const Bytes& TensorReader::external_file(std::string_view location) {
  if (const auto found = external_files_.find(location); found != external_files_.end()) {
    return found->second;
  }
  if (!folder_) fail("its data is in the file '{}', so load the model by its path", location);
  // Only the text of the path is confined. A link is the doing of whoever owns the folder, and
  // download caches are made of them.
  const std::filesystem::path relative = std::filesystem::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos) {
    fail("its data is in '{}', which is not inside the model's folder", location);
  }
  return external_files_.emplace(location, read_file(*folder_ / relative)).first->second;
}

Bytes TensorReader::raw_bytes(const Stored& stored, size_t size) {
  if (!stored.is_external) {
    return file_.slice(stored.raw->data() - file_.text().data(), stored.raw->size());
  }
  if (!stored.external.contains("location")) fail("its data is external, but it names no file");
  const std::string_view location = stored.external.at("location");
  const Bytes& file = external_file(location);
  const size_t offset = stored.external_number("offset", 0);
  const size_t length = stored.external_number("length", size);
  if (offset > file.size || length > file.size - offset) {
    fail("it needs {} bytes from offset {} of '{}', which has only {}", length, offset, location,
         file.size);
  }
  return file.slice(offset, length);
}

Tensor TensorReader::read(std::string_view message) {
  const Stored stored(message);
  try {
    const auto [type, narrow] = element_type(stored.type);
    const int64_t count = checked_count(stored.shape);
    const size_t width = size_of(type);
    const int bits = narrow != nullptr ? narrow->bits : 8 * static_cast<int>(width);
    const size_t size = stoker::ceil_div(count * bits, 8);

    Bytes bytes;
    if (stored.is_external || stored.raw) {
      bytes = raw_bytes(stored, size);
    } else if (type == DataType::float32) {
      bytes = copy_of(stored.floats.data(), stored.floats.size() * width);
    } else if (type == DataType::float64) {
      bytes = copy_of(stored.doubles.data(), stored.doubles.size() * width);
    } else {
      bytes = low_bytes(stored.integers, width);
    }
    if (bytes.size != size) {
      fail("it holds {} bytes, but {} {} takes {}", bytes.size, name_of(type),
           ir::text(ir::to_shape(stored.shape)), size);
    }

    if (bits < 8) bytes = unpacked(bytes, count, bits, type == DataType::int8);
    if (type == DataType::boolean) bytes = normalized_booleans(bytes);
    if (reinterpret_cast<uintptr_t>(bytes.data.get()) % width != 0) {
      bytes = copy_of(bytes.data.get(), size);
    }
    return {stored.name, {type, stored.shape, std::move(bytes)}, narrow};
  } catch (const Error& error) {
    fail("tensor '{}': {}", stored.name, error.what());
  }
}

}  // namespace stoker::import::onnx
