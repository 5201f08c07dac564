#pragma once

#include <map>
#include <optional>

#include "stoker/context.h"
#include "stoker/model.h"

namespace stoker {

/// The shapes that an input is expected to take, and the one that matters most.
struct ShapeRange {
  Shape min, opt, max;

  static ShapeRange exactly(const Shape& shape) { return {shape, shape, shape}; }
  bool operator==(const ShapeRange&) const = default;
};

/// Ranges by input name. A profile is a hint for tuning: any number of contexts share it, none
/// selects it, and valid shapes outside it run too.
using Profile = std::map<std::string, ShapeRange>;

/// By the model's name for a tensor, the largest magnitude that 8 bits are to hold, over 127.
using Scales = std::map<std::string, float>;

/// Told how far a phase of a build has come. It may throw to stop the build.
using Progress = std::function<void(std::string_view phase, size_t done, size_t total)>;

struct BuildOptions {
  /// "cpu", "cuda" (the thread's current GPU) or "cuda:N". Empty is a GPU if any, else the CPU.
  std::string device;
  Precision precision = Precision::fp32;
  std::vector<Profile> profiles;
  /// Lets a model whose inputs and outputs all fix axis 0 at 1 take up to this many rows, which
  /// then run one by one. Other models ignore it.
  int64_t max_batch = 1;
  /// The CPU's threads. 0 is every core.
  int threads = 0;
  /// A GPU architecture such as "sm_90a", instead of the device's own. Without a GPU, the engine
  /// can be inspected and saved, but not run.
  std::string target;
  Progress progress;
  /// Any text of yours, which the engine and its file keep.
  std::map<std::string, std::string> metadata;
  /// Whether the build compares the engine with a plain FP32 run, and throws if it is wrong.
  bool self_check = true;
  /// What `int8` needs, unless the model is quantised already. See stoker/calibration.h.
  std::optional<Scales> scales;
  /// Typical inputs, in host memory. The build finds on them which tensors are too large for FP16,
  /// and checks itself on the first. With none, it makes some up.
  std::vector<NamedTensors> samples;
};

/// Where an engine's values leave the reference's.
struct Divergence {
  /// The model's node, such as "Conv 'stem'", and the engine's step that does its work.
  std::string node, step;
  /// |engine - reference| / |reference| for floats, else the share of elements that differ.
  double error = 0;
  /// The least and the greatest value, in the engine and in the reference.
  std::pair<double, double> range, expected_range;
  /// Whether the engine's precision explains it, as with a near tie, cancellation or overflow.
  bool is_rounding = false;
};

STOKER_API std::string to_string(const Divergence& divergence);

/// What may differ from the build when an engine is loaded. See BuildOptions.
struct LoadOptions {
  std::string device;
  int threads = 0;
  std::string target;
  Progress progress;
};

/// A model compiled for one device. It is immutable and cheap to copy, and threads may share it.
class STOKER_API Engine {
 public:
  /// As the model's, except that axes on which all profiles agree show that extent.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  /// The outputs' shapes for inputs of these shapes, with kOpen where only the data can tell.
  std::vector<Shape> output_shapes(std::span<const Shape> inputs) const;
  /// The same with a bound on each extent that the data decides, where one can be found.
  std::vector<Shape> output_bounds(std::span<const Shape> inputs) const;
  /// The input shapes that the first profile, or else the default, is tuned for.
  std::vector<Shape> typical_shapes() const;
  /// The kernels that run for inputs of these shapes.
  std::vector<StepInfo> steps(std::span<const Shape> inputs) const;

  /// On the way to an output whose error for these host tensors exceeds `tolerance`, the first node
  /// at which it does. It compiles parts of the model, so it is slow. Finds nothing in a model with
  /// control flow or sizes that the data decides, or in one that runs row by row.
  std::optional<Divergence> first_divergence(const NamedTensors& inputs, double tolerance) const;

  const Model& model() const;
  Precision precision() const;
  const Scales& scales() const;
  const std::vector<Profile>& profiles() const;
  int64_t max_batch() const;
  const std::map<std::string, std::string>& metadata() const;
  /// "cpu" or "cuda:N", and the hardware's name.
  const std::string& device() const;
  std::string device_name() const;

  Context context() const;
  /// An uninitialised tensor in the device's memory.
  Tensor allocate(DataType type, Shape shape) const;

  /// Writes an engine file, which loads on any device. A failure leaves `path` as it was.
  void save(const std::string& path) const;
  std::string serialize() const;

  class State;
  explicit Engine(std::shared_ptr<const State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<const State> state_;
};

STOKER_API Engine build(const Model& model, const BuildOptions& options = {});
STOKER_API Engine build(const std::string& path, const BuildOptions& options = {});

/// Both copy what they need, so the file or the bytes may change afterwards.
STOKER_API Engine load(const std::string& path, const LoadOptions& options = {});
STOKER_API Engine deserialize(std::span<const std::byte> bytes, const LoadOptions& options = {});

/// Whether the file begins as engine files do.
STOKER_API bool is_engine_file(const std::string& path);

/// 0 without a driver or a GPU. Throws if a GPU is there but can't be used.
STOKER_API int gpu_count();

/// If `address` is in a GPU's memory, the bytes from there to the end of its allocation.
STOKER_API std::optional<size_t> gpu_bytes_at(const void* address);

/// Such as "0.1.0".
STOKER_API std::string_view version();

}  // namespace stoker
