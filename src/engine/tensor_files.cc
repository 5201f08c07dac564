// Tensors in files: NumPy's .npy, and ONNX's TensorProto.

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/math.h"
#include "engine/naming.h"
#include "engine/tensors.h"
#include "import/onnx/import.h"

namespace stoker {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DataType>, 12> kNpyTypes = {{
    {"f4", DataType::float32},
    {"f2", DataType::float16},
    {"f8", DataType::float64},
    {"i1", DataType::int8},
    {"i2", DataType::int16},
    {"i4", DataType::int32},
    {"i8", DataType::int64},
    {"u1", DataType::uint8},
    {"u2", DataType::uint16},
    {"u4", DataType::uint32},
    {"u8", DataType::uint64},
    {"b1", DataType::boolean},
}};

/// The header's dictionary from the start of `key`'s value.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos) fail("Its header has no '{}'.", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view tuple) {
  Shape shape;
  tuple = tuple.substr(0, tuple.find(')'));
  for (size_t at = 0; (at = tuple.find_first_not_of("(,L ", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&tuple[at], tuple.end(), shape.emplace_back());
    if (error != std::errc{}) fail("The shape in its header is damaged.");
    at = end - tuple.data();
  }
  return shape;
}

struct NpyHeader {
  DataType type;
  Shape shape;
  bool big_endian, column_major;
};

NpyHeader parse_header(std::string_view header) {
  std::string_view code = value_of(header, "descr");
  if (code.starts_with('[')) fail("It holds records. Save an array of plain numbers.");
  code = code.substr(1, code.find(code[0], 1) - 1);
  for (const auto& [name, type] : kNpyTypes) {
    if (code.size() <= 3 && code.ends_with(name)) {
      return {type, parse_shape(value_of(header, "shape")), code.starts_with('>'),
              value_of(header, "fortran_order").starts_with('T')};
    }
  }
  fail("It holds NumPy's type '{}'. Save an array of real numbers or booleans.", code);
}

Tensor read_npy(std::string_view file) {
  if (file.size() < 12) fail("It is cut short.");
  uint32_t length = 0;
  const size_t width = file[6] == 1 ? 2 : 4;
  std::memcpy(&length, &file[8], width);
  file.remove_prefix(8 + width);
  if (length > file.size()) fail("It is cut short.");
  const NpyHeader header = parse_header(file.substr(0, length));
  file.remove_prefix(length);
  if (const size_t bytes = engine::byte_count(header.type, header.shape); bytes > file.size()) {
    fail("It is cut short: {} needs {} bytes, and it has {}.", to_string(header.shape), bytes,
         file.size());
  }

  Tensor tensor = engine::host_tensor(header.type, header.shape);
  auto* const data = static_cast<char*>(tensor.data());
  const size_t element = size_of(header.type);
  if (header.column_major) {
    std::vector<int64_t> strides{1};
    for (const int64_t extent : header.shape) strides.push_back(strides.back() * extent);
    strides.pop_back();
    copy_strided(file.data(), header.shape, strides, element, data);
  } else {
    std::copy_n(file.data(), tensor.bytes(), data);
  }
  for (size_t at = 0; header.big_endian && at < tensor.bytes(); at += element) {
    std::reverse(data + at, data + at + element);
  }
  // NumPy takes any byte but zero for true.
  if (header.type == DataType::boolean)
    convert(data, DataType::uint8, data, header.type, tensor.count());
  return tensor;
}

}  // namespace

Tensor read_tensor(const std::string& path) {
  const Bytes file = read_file(path);
  return engine::naming_file(path, [&] {
    if (file.text().starts_with(kNpyMagic)) return read_npy(file.text());
    if (file.text().starts_with("PK")) fail("It is an archive. Save one array with numpy.save.");
    if (!path.ends_with(".pb")) fail("It is neither a NumPy .npy file nor an ONNX tensor (.pb).");
    return engine::to_tensor(import::read_onnx_tensor(file).value);
  });
}

void write_tensor(const std::string& path, const Tensor& tensor) {
  const Tensor plain =
      tensor.cast(tensor.type() == DataType::bfloat16 ? DataType::float32 : tensor.type());
  const auto* const entry =
      std::ranges::find_if(kNpyTypes, [&](const auto& row) { return row.second == plain.type(); });
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", entry->first,
                  fmt::join(plain.shape(), ", "), plain.shape().size() == 1 ? "," : "");
  constexpr int64_t kPreamble = 10;
  header.resize(round_up(kPreamble + std::ssize(header) + 1, 64) - kPreamble, ' ');
  header.back() = '\n';
  const std::string version_and_length{1, 0, static_cast<char>(header.size()),
                                       static_cast<char>(header.size() >> 8)};
  const std::string_view data(static_cast<const char*>(plain.data()), plain.bytes());
  write_file(path, std::array<std::string_view, 4>{kNpyMagic, version_and_length, header, data});
}

}  // namespace stoker
