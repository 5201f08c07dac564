#include <mutex>
#include <utility>

#include "compat/tensorrt/src/cuda_engine.h"
#include "compat/tensorrt/src/launcher.h"

namespace stoker::tensorrt {
namespace {

using nvinfer1::IOutputAllocator;

class ExecutionContext final : public Reporting<nvinfer1::IExecutionContext> {
 public:
  ExecutionContext(SharedBindings bindings, const Reporter& reporter)
      : Reporting(reporter),
        bindings_(std::move(bindings)),
        engine_(make_engine(bindings_, reporter)),
        addresses_(bindings_->tensor_count()),
        allocators_(bindings_->tensor_count()),
        launcher_(*bindings_) {
    for (size_t profile = 0; profile < bindings_->profile_count(); ++profile) {
      inputs_by_profile_.push_back(bindings_->initial_shapes(profile));
    }
  }

  const nvinfer1::ICudaEngine& getEngine() const noexcept override { return *engine_; }

  bool setOptimizationProfile(int32_t profile) noexcept override {
    bindings_->note(Generation::by_binding);
    return setOptimizationProfileAsync(profile, nullptr);
  }
  bool setOptimizationProfileAsync(int32_t profile, cudaStream_t /*stream*/) noexcept override {
    return locked("setOptimizationProfile", [&] {
      profile_ = checked(profile, bindings_->profile_count(), "profile");
      forget_shapes();
    });
  }
  int32_t getOptimizationProfile() const noexcept override { return read(profile_); }
  bool allInputDimensionsSpecified() const noexcept override {
    return locked(__func__, false, [&] { return std::ranges::none_of(inputs(), is_open); });
  }

  bool execute(int32_t rows, void* const* bindings) noexcept override {
    return locked(__func__, [&] {
      run_rows(rows, by_array(bindings, Generation::by_binding, kThreadStream));
      launcher_.wait(kThreadStream);
    });
  }
  bool enqueue(int32_t rows, void* const* bindings, cudaStream_t stream,
               cudaEvent_t* consumed) noexcept override {
    return locked(__func__, [&] {
      run_rows(rows, by_array(bindings, Generation::by_binding, stream, consumed));
    });
  }
  bool enqueueV2(void* const* bindings, cudaStream_t stream,
                 cudaEvent_t* consumed) noexcept override {
    return locked(__func__,
                  [&] { run(by_array(bindings, Generation::by_binding, stream, consumed)); });
  }
  bool executeV2(void* const* bindings) noexcept override {
    return locked(__func__, [&] {
      if (generation() == Generation::unknown)
        std::call_once(warned_, [&] { warn_of_narrowing(); });
      run(by_array(bindings, generation(), kThreadStream));
      launcher_.wait(kThreadStream);
    });
  }
  bool enqueueV3(cudaStream_t stream) noexcept override {
    return locked(__func__, [&] {
      run({.addresses = addresses_,
           .allocators = allocators_,
           .narrow = bindings_->is_narrow(Generation::by_name),
           .stream = stream,
           .input_consumed = input_consumed_});
    });
  }

  bool setTensorAddress(const char* name, void* address) noexcept override {
    return locked(__func__, [&] { addresses_[bindings_->index_of(name)] = address; });
  }
  const void* getTensorAddress(const char* name) const noexcept override {
    return locked<void*>(__func__, nullptr, [&] { return addresses_[bindings_->index_of(name)]; });
  }
  bool setOutputAllocator(const char* name, IOutputAllocator* allocator) noexcept override {
    return locked(__func__, [&] { allocators_[output_index(name)] = allocator; });
  }
  IOutputAllocator* getOutputAllocator(const char* name) const noexcept override {
    return locked<IOutputAllocator*>(__func__, nullptr,
                                     [&] { return allocators_[output_index(name)]; });
  }
  int64_t getMaxOutputSize(const char* name) const noexcept override {
    return locked<int64_t>(__func__, -1, [&] {
      const size_t index = output_index(name);
      const bool narrow = bindings_->is_narrow(Generation::by_name);
      return std::max(largest_bytes(index, inputs(), 0, narrow),
                      largest_bytes(index, bindings_->initial_shapes(profile_), 0, narrow));
    });
  }
  int64_t getBufferSize(int32_t index, int32_t rows, bool room) const noexcept override {
    return locked<int64_t>(__func__, -1, [&] {
      return largest_bytes(checked(index, bindings_->tensor_count(), "tensor"), inputs(), rows,
                           !room && bindings_->is_narrow(generation()));
    });
  }
  int32_t inferShapes(int32_t max_names, const char** names) noexcept override {
    return locked(__func__, -1, [&] {
      int32_t missing = 0;
      for (size_t i = 0; i < inputs().size(); ++i) {
        if (!is_open(shapes()[i])) continue;
        if (missing < max_names && names != nullptr)
          names[missing] = bindings_->tensor(i).name.c_str();
        ++missing;
      }
      return missing;
    });
  }

  bool setInputConsumedEvent(cudaEvent_t event) noexcept override {
    return locked(__func__, [&] { input_consumed_ = event; });
  }
  cudaEvent_t getInputConsumedEvent() const noexcept override { return read(input_consumed_); }
  void setProfiler(nvinfer1::IProfiler* profiler) noexcept override {
    locked(__func__, [&] { profiler_ = profiler; });
  }
  nvinfer1::IProfiler* getProfiler() const noexcept override { return read(profiler_); }

 private:
  bool setBindingDimensions64(int32_t binding, const Dims64& dims) noexcept override {
    return locked("setBindingDimensions",
                  [&] { set_input(bindings_->index_of(binding), dims, Generation::by_binding); });
  }
  bool setInputShape64(const char* name, const Dims64& dims) noexcept override {
    return locked("setInputShape",
                  [&] { set_input(bindings_->index_of(name), dims, Generation::by_name); });
  }
  Dims64 getBindingDimensions64(int32_t binding) const noexcept override {
    bindings_->note(Generation::by_binding);
    return locked("getBindingDimensions", kNoDims,
                  [&] { return bindings_->present(shape_of(bindings_->index_of(binding))); });
  }
  Dims64 getTensorShape64(const char* name) const noexcept override {
    bindings_->note(Generation::by_name);
    return locked("getTensorShape", kNoDims,
                  [&] { return bindings_->present(shape_of(bindings_->index_of(name))); });
  }
  Dims64 getTensorStrides64(const char* name) const noexcept override {
    return locked("getTensorStrides", kNoDims, [&] {
      Shape strides = shape_of(bindings_->index_of(name));
      if (is_open(strides))
        fail("'{}' is {}, so its strides are unknown.", name, to_string(strides));
      int64_t stride = 1;
      for (size_t axis = strides.size(); axis-- > 0;)
        stride *= std::exchange(strides[axis], stride);
      return bindings_->present(strides);
    });
  }

  template <class Result, class Body>
  Result locked(const char* call, Result failure, Body body) const noexcept {
    const std::lock_guard lock(mutex_);
    return reporter_.guard(call, failure, body);
  }
  template <class Body>
  bool locked(const char* call, Body body) const noexcept {
    const std::lock_guard lock(mutex_);
    return reporter_.guard(call, body);
  }
  template <class T>
  T read(const T& member) const noexcept {
    const std::lock_guard lock(mutex_);
    return member;
  }

  size_t output_index(const char* name) const {
    const size_t index = bindings_->index_of(name);
    if (index < bindings_->input_count()) fail("'{}' is an input, not an output.", name);
    return index;
  }

  const std::vector<Shape>& inputs() const { return inputs_by_profile_[profile_]; }
  /// Worked out late, since inputs that share an axis disagree while they are being set.
  const std::vector<Shape>& shapes() const {
    if (shapes_.empty()) shapes_ = bindings_->all_shapes(inputs());
    return shapes_;
  }
  void forget_shapes() {
    shapes_.clear();
    last_run_.clear();
  }
  const Shape& shape_of(size_t index) const {
    if (index < inputs().size()) return inputs()[index];
    return last_run_.empty() ? shapes()[index] : last_run_[index];
  }
  int64_t largest_bytes(size_t index, std::vector<Shape> inputs, int64_t rows, bool narrow) const {
    return bindings_->largest_bytes(index, profile_, std::move(inputs), rows, narrow);
  }

  void set_input(size_t index, const Dims64& dims, Generation generation) {
    Shape shape = bindings_->accept(profile_, index, dims);
    generation_ = generation;
    if (shape == inputs()[index]) return;
    inputs_by_profile_[profile_][index] = std::move(shape);
    forget_shapes();
  }
  /// The batch holds for this call alone, so a later executeV2 runs the shapes that were set.
  void run_rows(int32_t rows, const Launch& launch) {
    if (rows < 1) fail("The batch size can't be {}.", rows);
    std::vector<Shape> shapes = inputs();
    // Programs pass 1 for a batch that the model or their own dimensions already give.
    const bool has_set = generation_ != Generation::unknown && !bindings_->has_implicit_batch();
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (shapes[i].empty()) continue;
      const bool is_given = bindings_->tensor(i).shape[0] != kOpen || has_set;
      if (rows > 1 || !is_given || shapes[i][0] == kOpen) shapes[i][0] = rows;
    }
    require_closed(shapes);
    for (size_t i = 0; i < shapes.size(); ++i) bindings_->check_range(profile_, i, shapes[i]);
    shapes = bindings_->all_shapes(std::move(shapes));
    launch_at(shapes, launch);
  }

  Generation generation() const {
    return generation_ != Generation::unknown ? generation_ : bindings_->generation();
  }
  /// The program has given no sign of its generation, which matters only for some engines.
  void warn_of_narrowing() const {
    for (size_t i = 0; i < bindings_->tensor_count(); ++i) {
      const TensorInfo& tensor = bindings_->tensor(i);
      if (presented(tensor.type, true) == presented(tensor.type, false)) continue;
      reporter_.log(
          Severity::kWARNING,
          fmt::format("executeV2 takes '{}' as int32, as before TensorRT 10. To pass int64, "
                      "call getTensorDataType or setInputShape first.",
                      tensor.name));
    }
  }

  Launch by_array(void* const* pointers, Generation generation, cudaStream_t stream,
                  const cudaEvent_t* consumed = nullptr) const {
    if (pointers == nullptr) fail("The array of bindings is a null pointer.");
    const size_t count = bindings_->tensor_count();
    const bool narrow = bindings_->is_narrow(generation);
    return {.addresses = {pointers +
                              (narrow && generation != Generation::unknown ? profile_ * count : 0),
                          count},
            .narrow = narrow,
            .stream = stream,
            .input_consumed = consumed == nullptr ? nullptr : *consumed};
  }

  void require_closed(std::span<const Shape> inputs) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t axis = std::ranges::find(inputs[i], kOpen) - inputs[i].begin();
      if (axis == inputs[i].size()) continue;
      fail("Axis {} ('{}') of input '{}' is open. Call setInputShape or setBindingDimensions.",
           axis, bindings_->tensor(i).axes[axis], bindings_->tensor(i).name);
    }
  }
  void run(const Launch& launch) {
    require_closed(inputs());
    last_run_ = shapes();
    launch_at(last_run_, launch);
  }
  void launch_at(std::span<Shape> shapes, Launch launch) {
    launch.shapes = shapes;
    launch.profiler = profiler_;
    launcher_.enqueue(launch);
  }

  /// cudaStreamPerThread: it waits for the default stream, on which programs copy their inputs.
  static inline const auto kThreadStream = reinterpret_cast<cudaStream_t>(2);

  /// Recursive, because allocators and profilers may call back.
  mutable std::recursive_mutex mutex_;
  SharedBindings bindings_;
  std::unique_ptr<nvinfer1::ICudaEngine> engine_;
  size_t profile_ = 0;
  /// Of the call that last set a shape.
  Generation generation_ = Generation::unknown;
  std::vector<std::vector<Shape>> inputs_by_profile_;
  /// Of all tensors, or empty: as the inputs' shapes imply, and as the data then decided.
  mutable std::vector<Shape> shapes_;
  std::vector<Shape> last_run_;
  std::vector<void*> addresses_;
  std::vector<IOutputAllocator*> allocators_;
  cudaEvent_t input_consumed_ = nullptr;
  nvinfer1::IProfiler* profiler_ = nullptr;
  std::once_flag warned_;
  Launcher launcher_;
};

}  // namespace

std::unique_ptr<nvinfer1::IExecutionContext> make_context(SharedBindings bindings,
                                                          const Reporter& reporter) {
  return std::make_unique<ExecutionContext>(std::move(bindings), reporter);
}

}  // namespace stoker::tensorrt
