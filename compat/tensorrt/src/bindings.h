#pragma once

#include <atomic>

#include "compat/tensorrt/src/types.h"

namespace stoker::tensorrt {

/// The two ways of calling TensorRT. By binding, int64 tensors are int32, and each profile has its
/// own entries in an array of pointers.
enum class Generation : uint8_t { unknown, by_binding, by_name };

/// An engine's tensors and profiles as TensorRT presents them, shared by the engine and its
/// contexts. A tensor's index counts the inputs and then the outputs. Shapes here have their batch
/// axis; `present` and `accept` cross to what the program sees.
class Bindings {
 public:
  Bindings(Engine engine, bool predates_version_10);

  const Engine& engine() const { return engine_; }
  size_t tensor_count() const { return tensors_.size(); }
  size_t input_count() const { return engine_.inputs().size(); }
  size_t profile_count() const { return ranges_.size(); }
  const TensorInfo& tensor(size_t index) const { return tensors_[index]; }
  std::optional<size_t> find(std::string_view name) const;
  /// These throw if there is no such tensor.
  size_t index_of(const char* name) const;
  size_t index_of(int32_t binding) const;
  void require_input(size_t index) const;

  const std::vector<std::string>& binding_names() const { return binding_names_; }

  /// With kOpen on axes that the profile doesn't bound.
  const ShapeRange& range(size_t profile, size_t input) const { return ranges_[profile][input]; }
  /// The input shapes before the program sets any, with kOpen where it must.
  std::vector<Shape> initial_shapes(size_t profile) const;
  /// All tensors' shapes for these input shapes. Outputs stay open while any input is.
  std::vector<Shape> all_shapes(std::vector<Shape> inputs) const;
  /// The most bytes that a tensor takes when the open axes of `inputs` have the profile's largest
  /// extents, or else `rows` or typical ones.
  int64_t largest_bytes(size_t index, size_t profile, std::vector<Shape> inputs, int64_t rows,
                        bool narrow) const;
  int64_t byte_count(size_t index, const Shape& shape, bool narrow) const;

  bool has_implicit_batch() const { return implicit_batch_; }
  Dims64 present(const Shape& shape) const;
  /// Throws unless the input may have these dimensions in the profile.
  Shape accept(size_t profile, size_t input, const Dims64& dims) const;
  void check_range(size_t profile, size_t input, const Shape& shape) const;

  /// Records that the program has described tensors in this generation's calls.
  void note(Generation generation) const;
  Generation generation() const { return generation_; }
  /// Whether int64 tensors are int32 to the calls of `generation`.
  bool is_narrow(Generation generation) const {
    return predates_version_10_ || generation != Generation::by_name;
  }

 private:
  ShapeRange make_range(const Profile& profile, const TensorInfo& input) const;

  Engine engine_;
  bool predates_version_10_, full_batch_, implicit_batch_;
  std::vector<TensorInfo> tensors_;
  std::map<std::string, size_t, std::less<>> indices_;
  std::vector<std::string> binding_names_;
  std::vector<std::vector<ShapeRange>> ranges_;
  mutable std::atomic<Generation> generation_;
};

bool is_open(const Shape& shape);

}  // namespace stoker::tensorrt
