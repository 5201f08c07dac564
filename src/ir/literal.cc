#include "ir/literal.h"

#include <cstring>

#include "base/error.h"
#include "ir/dim.h"

namespace stoker::ir {
namespace {

template <class T>
Literal from_values(DataType type, std::vector<int64_t> shape, std::span<const T> values,
                    DataType values_type) {
  Literal result{type, std::move(shape), {}};
  if (result.count() != std::ssize(values)) {
    fail("a tensor of shape {} cannot hold {} values", text(to_shape(result.shape)), values.size());
  }
  const size_t size = values.size() * size_of(type);
  const std::shared_ptr<std::byte> data = allocate_bytes(size);
  convert(values.data(), values_type, data.get(), type, values.size());
  result.bytes = {data, size};
  return result;
}

template <class T>
std::vector<T> to_values(const Literal& literal, DataType values_type) {
  std::vector<T> values(literal.count());
  convert(literal.bytes.data.get(), literal.type, values.data(), values_type, values.size());
  return values;
}

}  // namespace

Literal Literal::from_floats(DataType type, std::vector<int64_t> shape,
                             std::span<const double> values) {
  return from_values(type, std::move(shape), values, DataType::float64);
}

Literal Literal::from_integers(DataType type, std::vector<int64_t> shape,
                               std::span<const int64_t> values) {
  return from_values(type, std::move(shape), values, DataType::int64);
}

int64_t Literal::count() const { return product(to_shape(shape)).value(); }

std::vector<double> Literal::floats() const { return to_values<double>(*this, DataType::float64); }

std::vector<int64_t> Literal::integers() const {
  return to_values<int64_t>(*this, DataType::int64);
}

bool Literal::operator==(const Literal& other) const {
  return type == other.type && shape == other.shape && bytes.size == other.bytes.size &&
         (bytes.size == 0 || bytes.data == other.bytes.data ||
          std::memcmp(bytes.data.get(), other.bytes.data.get(), bytes.size) == 0);
}

}  // namespace stoker::ir
