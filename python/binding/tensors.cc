#include "tensors.h"

#include "stoker/error.h"

namespace nb = nanobind;

namespace stoker::python {
namespace {

nb::dlpack::dtype dlpack_type(DataType type) {
  using enum nb::dlpack::dtype_code;
  const auto code = type == DataType::boolean    ? Bool
                    : type == DataType::bfloat16 ? Bfloat
                    : type >= DataType::uint8    ? UInt
                    : type >= DataType::int8     ? Int
                                                 : Float;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

DataType stoker_type(nb::dlpack::dtype wanted) {
  for (int i = 0; i <= static_cast<int>(DataType::boolean); ++i) {
    if (dlpack_type(static_cast<DataType>(i)) == wanted) return static_cast<DataType>(i);
  }
  throw Error("An array must hold booleans, integers or floats of 16 to 64 bits.");
}

}  // namespace

Tensor borrow(const ReadArray& array) {
  return {stoker_type(array.dtype()), Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()),
          const_cast<void*>(array.data()), array.nbytes()};
}

NewArray lend(const Tensor& tensor, int gpu) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int device = gpu < 0 ? nb::device::cpu::value : nb::device::cuda::value;
  return {tensor.data(), shape.size(),    shape.data(), owner, nullptr, dlpack_type(tensor.type()),
          device,        std::max(gpu, 0)};
}

}  // namespace stoker::python
