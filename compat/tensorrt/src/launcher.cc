#include "compat/tensorrt/src/launcher.h"

#include <dlfcn.h>

#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/src/reporter.h"

namespace stoker::tensorrt {
namespace {

constexpr uint64_t kAllocatorAlignment = 256;

nvinfer1::IOutputAllocator* allocator_of(const Launch& launch, size_t index) {
  return launch.allocators.empty() ? nullptr : launch.allocators[index];
}

bool same_view(const Tensor& a, const Tensor& b) {
  return a && a.data() == b.data() && a.type() == b.type() && a.shape() == b.shape();
}

}  // namespace

Launcher::Launcher(const Bindings& bindings)
    : bindings_(bindings),
      staging_(bindings.tensor_count()),
      views_(bindings.tensor_count()),
      tensors_(bindings.tensor_count()),
      context_(bindings.engine().context()) {
  // Conversions compile at their first use, which must not fall inside the program's capture.
  const bool narrow = bindings.is_narrow(bindings.generation());
  for (size_t i = 0; i < bindings.tensor_count(); ++i) {
    const DataType type = bindings.tensor(i).type;
    if (presented(type, narrow) == type) continue;
    Tensor from(presented(type, narrow), {1});
    Tensor to(type, {1});
    if (i >= bindings.input_count()) std::swap(from, to);
    context_.copy(from, to, context_.stream());
    context_.wait(context_.stream());
  }
}

Tensor& Launcher::view(const Launch& launch, size_t index, const Shape& shape) {
  const TensorInfo& info = bindings_.tensor(index);
  const DataType type = presented(info.type, launch.narrow);
  void* address = launch.addresses[index];
  if (nvinfer1::IOutputAllocator* const allocator = allocator_of(launch, index)) {
    const int64_t bytes = bindings_.byte_count(index, shape, launch.narrow);
    address = allocator->reallocateOutputAsync(info.name.c_str(), address, bytes,
                                               kAllocatorAlignment, launch.stream);
    allocator->notifyShape64(info.name.c_str(), bindings_.present(shape));
  }
  Tensor& tensor = views_[index];
  if (!tensor || tensor.data() != address || tensor.type() != type || tensor.shape() != shape) {
    tensor = Tensor(type, shape, address, bindings_.byte_count(index, shape, launch.narrow));
  }
  if (tensor.count() == 0) return tensor;
  if (address == nullptr)
    fail("'{}' has {} bytes, but its address is null.", info.name, tensor.bytes());
  if (const std::optional<size_t> room = gpu_bytes_at(address); room && *room < tensor.bytes()) {
    fail("'{}' is {} and needs {} bytes, but its buffer has {}.", info.name, to_string(shape),
         tensor.bytes(), *room);
  }
  return tensor;
}

Tensor Launcher::staged(size_t index, const Shape& shape) {
  const DataType type = bindings_.tensor(index).type;
  const auto count = static_cast<int64_t>(Tensor(type, shape, nullptr, SIZE_MAX).count());
  std::vector<Tensor>& blocks = staging_[index];
  const int64_t held = blocks.empty() ? 0 : blocks.back().shape()[0];
  if (blocks.empty() || held < count) {
    blocks.push_back(bindings_.engine().allocate(type, {std::max(count, 2 * held)}));
  }
  return {type, shape, blocks.back().data(), blocks.back().capacity()};
}

void Launcher::enqueue(const Launch& launch) {
  const size_t input_count = bindings_.input_count();
  for (size_t i = 0; i < tensors_.size(); ++i) {
    const Shape& shape = launch.shapes[i];
    if (is_open(shape)) {
      tensors_[i] = Tensor();
    } else if (const Tensor& given = view(launch, i, shape);
               given.type() != bindings_.tensor(i).type) {
      tensors_[i] = staged(i, shape);
    } else if (!same_view(tensors_[i], given)) {
      tensors_[i] = given;
    }
  }

  for (size_t i = 0; i < input_count; ++i) {
    if (views_[i].type() != tensors_[i].type())
      context_.copy(views_[i], tensors_[i], launch.stream);
  }
  run(launch);
  for (size_t i = input_count; i < tensors_.size(); ++i) {
    if (is_open(launch.shapes[i])) {
      launch.shapes[i] = tensors_[i].shape();
      context_.copy(tensors_[i], view(launch, i, launch.shapes[i]), launch.stream);
      context_.wait(launch.stream);  // The next run releases the copy's source.
    } else if (views_[i].type() != tensors_[i].type()) {
      context_.copy(tensors_[i], views_[i], launch.stream);
    }
  }
  if (launch.input_consumed != nullptr) record(launch.input_consumed, launch.stream);
}

void Launcher::run(const Launch& launch) {
  const std::span<Tensor> inputs = std::span(tensors_).first(bindings_.input_count());
  const std::span<Tensor> outputs = std::span(tensors_).subspan(inputs.size());
  if (launch.profiler == nullptr) return context_.enqueue(inputs, outputs, launch.stream);
  context_.wait(launch.stream);
  for (const StepInfo& step : context_.profile(inputs, outputs)) {
    launch.profiler->reportLayerTime(layer_name(step).c_str(),
                                     static_cast<float>(step.seconds * 1e3));
  }
}

void Launcher::record(cudaEvent_t event, cudaStream_t stream) {
  using Record = int (*)(cudaEvent_t, cudaStream_t);
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  static const auto record =
      driver ? reinterpret_cast<Record>(dlsym(driver, "cuEventRecord")) : nullptr;
  // Waiting keeps the event's promise too, on a thread that has no CUDA context for its stream.
  if (record == nullptr || record(event, stream) != 0) context_.wait(stream);
}

}  // namespace stoker::tensorrt
