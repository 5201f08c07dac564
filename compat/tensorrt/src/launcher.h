#pragma once

#include "compat/tensorrt/src/bindings.h"

namespace stoker::tensorrt {

/// One run as TensorRT's calls describe it. Each list has an entry for each tensor.
struct Launch {
  /// An output's may be open. The run then fills in what the data decided.
  std::span<Shape> shapes;
  std::span<void* const> addresses;
  /// Empty, or null for a tensor that has none.
  std::span<nvinfer1::IOutputAllocator* const> allocators;
  bool narrow = false;
  cudaStream_t stream = nullptr;
  cudaEvent_t input_consumed = nullptr;
  nvinfer1::IProfiler* profiler = nullptr;
};

/// Runs a Stoker context on bare pointers, converting the tensors whose types the program sees
/// otherwise. A run like the last one allocates nothing.
class Launcher {
 public:
  explicit Launcher(const Bindings& bindings);

  void enqueue(const Launch& launch);
  void wait(cudaStream_t stream) { context_.wait(stream); }

 private:
  /// The program's memory for a tensor of this shape, checked against its allocation.
  Tensor& view(const Launch& launch, size_t index, const Shape& shape);
  /// Our own memory for a tensor that is converted.
  Tensor staged(size_t index, const Shape& shape);
  void run(const Launch& launch);
  void record(cudaEvent_t event, cudaStream_t stream);

  const Bindings& bindings_;
  /// By tensor. Outgrown blocks stay, for work in flight and for the program's captured graphs.
  std::vector<std::vector<Tensor>> staging_;
  /// What the program gave, and what the engine gets.
  std::vector<Tensor> views_, tensors_;
  /// Last, so that it waits for its work before that memory goes.
  Context context_;
};

}  // namespace stoker::tensorrt
