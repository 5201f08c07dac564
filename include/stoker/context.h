#pragma once

#include <functional>

#include "stoker/tensor.h"

namespace stoker {

/// A tensor's place in a context's scratch memory, which it keeps until `last_step` is done.
struct ScratchUse {
  size_t offset = 0, bytes = 0, last_step = 0;
};

/// A matrix product, or with a `stride` a channels-last convolution, whose weights are
/// [outputs, window..., inputs of a group].
struct ProductInfo {
  std::vector<int64_t> input, weights, stride, padding, dilation;
};

/// One kernel of an engine.
struct StepInfo {
  /// What it computes, such as "Conv 3x3 + add, relu", and the kernel that does it.
  std::string summary, kernel;
  /// The model's nodes that it does work for.
  std::vector<std::string> nodes;
  /// The least arithmetic and memory traffic that it needs.
  double operations = 0, bytes = 0;
  /// The time that those take at the device's peak rates, or 0 if these are unknown.
  double floor_seconds = 0;
  /// Measured by `Context::profile`, and otherwise 0.
  double seconds = 0;
  /// The tensors that it is the first to write.
  std::vector<ScratchUse> scratch;
  /// Those that it computes, less transposed convolutions.
  std::vector<ProductInfo> products;
};

/// What running an engine changes: scratch memory and a plan for each recent shape. Use one for
/// each thread; threads that share one take turns. It keeps its engine alive, and its destructor
/// waits for its work.
///
/// Lists of tensors are in the order of the engine's `inputs()` and `outputs()`. A tensor may be in
/// host or device memory. One that the device can't use where it lies is copied.
class STOKER_API Context {
 public:
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Runs after the work on CUDA's default stream, waits, and returns new outputs in host memory.
  NamedTensors run(const NamedTensors& inputs);

  /// Runs into the caller's outputs, and waits. Each output needs the right type and enough
  /// capacity, and is given its true shape. One that is `Tensor()` is allocated on the device.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  /// The same, queued on `stream` after this context's earlier work. The tensors' memory must last
  /// until that is done; the stream need not. The CPU finishes before it returns.
  void enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream stream);

  /// Queues a copy between any two places, converting the elements to `to`'s type.
  void copy(const Tensor& from, Tensor& to, Stream stream);

  /// Waits for `stream`, then throws what the work reported, such as an index out of range.
  void wait(Stream stream);

  /// A stream of the context's own, for callers that have none.
  Stream stream();

  /// Does ahead of time what the first run at these input shapes would.
  void prepare(std::span<const Shape> inputs);
  /// The scratch memory that the latest shapes need.
  size_t scratch_bytes() const;

  /// Calls `work`, which queues on `stream()`, `count` times back to back. Returns the seconds that
  /// the device took for each. On a GPU one more call comes first, so that the device never idles.
  std::vector<double> time(int count, const std::function<void()>& work);

  /// Like `run`, and times each step.
  std::vector<StepInfo> profile(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  class State;

 private:
  friend class Engine;
  explicit Context(std::unique_ptr<State> state);
  State& state() const;

  std::unique_ptr<State> state_;
};

}  // namespace stoker
