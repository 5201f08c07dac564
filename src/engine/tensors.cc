#include "engine/tensors.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cuda/backend.h"

namespace stoker {
namespace engine {

size_t byte_count(DataType type, const Shape& shape) {
  auto bytes = static_cast<int64_t>(size_of(type));
  for (const int64_t extent : shape) {
    if (extent < 0) fail("A tensor can't have the shape {}: an axis is open.", to_string(shape));
    if (__builtin_mul_overflow(bytes, extent, &bytes)) {
      fail("A tensor of shape {} is too large.", to_string(shape));
    }
  }
  return bytes;
}

Tensor host_tensor(DataType type, Shape shape) {
  const size_t bytes = byte_count(type, shape);
  const std::shared_ptr<std::byte> memory = allocate_bytes(bytes);
  return {type, std::move(shape), memory.get(), bytes, memory};
}

Tensor to_tensor(const ir::Literal& literal) {
  Tensor tensor = host_tensor(literal.type, literal.shape);
  std::ranges::copy(literal.bytes.span(), static_cast<std::byte*>(tensor.data()));
  return tensor;
}

ir::Literal to_literal(const Tensor& tensor) {
  const auto copy = std::make_shared<Tensor>(tensor.cast(tensor.type()));
  const Bytes bytes{{copy, static_cast<const std::byte*>(copy->data())}, copy->bytes()};
  return {tensor.type(), tensor.shape(), bytes};
}

}  // namespace engine

std::string to_string(const Shape& shape) {
  std::string text;
  for (const int64_t extent : shape) {
    text += (text.empty() ? "" : "x") + (extent == kOpen ? "?" : std::to_string(extent));
  }
  return shape.empty() ? "scalar" : text;
}

Tensor::Tensor(DataType type, Shape shape) : Tensor(engine::host_tensor(type, std::move(shape))) {
  std::fill_n(static_cast<std::byte*>(data_), capacity_, std::byte{0});
}

Tensor::Tensor(DataType type, Shape shape, void* data, size_t capacity,
               std::shared_ptr<const void> owner)
    : defined_(true),
      type_(type),
      shape_(std::move(shape)),
      data_(data),
      capacity_(capacity),
      owner_(std::move(owner)) {
  resize(shape_);
}

void Tensor::resize(const Shape& shape) {
  const size_t bytes = engine::byte_count(type_, shape);
  if (bytes > capacity_) {
    fail("A {} tensor of shape {} needs {} bytes, but its memory has {}.", name_of(type_),
         to_string(shape), bytes, capacity_);
  }
  shape_ = shape;
  count_ = bytes / size_of(type_);
}

Tensor Tensor::cast(DataType type) const {
  require_on_host(type_);
  Tensor result = engine::host_tensor(type, shape_);
  convert(data_, type_, result.data_, type, count_);
  return result;
}

void Tensor::require_count(size_t count) const {
  if (count != count_) {
    fail("The shape {} takes {} values, not {}.", to_string(shape_), count_, count);
  }
}

void Tensor::require_on_host(DataType type) const {
  if (!defined_) fail("This Tensor holds nothing yet.");
  if (type != type_) fail("The tensor holds {}, not {}.", name_of(type_), name_of(type));
  if (count_ == 0) return;
  if (data_ == nullptr) fail("The tensor's address is null.");
  if (cuda::device_of(data_)) fail("The tensor is in GPU memory. Copy it with Context::copy.");
}

const Tensor& NamedTensors::operator[](std::string_view name) const {
  const auto found = std::ranges::find(items_, name, &NamedTensor::name);
  if (found != items_.end()) return found->tensor;
  std::vector<std::string_view> names;
  for (const NamedTensor& item : items_) names.push_back(item.name);
  fail("There is no tensor '{}'. There are: '{}'.", name, fmt::join(names, "', '"));
}

const Tensor& NamedTensors::operator[](size_t index) const {
  if (index >= items_.size()) fail("There is no tensor {} among {}.", index, items_.size());
  return items_[index].tensor;
}

}  // namespace stoker
