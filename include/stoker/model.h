#pragma once

#include "stoker/tensor.h"

namespace stoker {

/// An input or output.
struct TensorInfo {
  std::string name;
  DataType type = DataType::float32;
  /// With kOpen where the extent varies.
  Shape shape;
  /// Each axis in the model's words, such as "batch", "3" or "height / 2".
  std::vector<std::string> axes;

  bool operator==(const TensorInfo&) const = default;
};

/// A network as imported, before any choice of device, precision or shapes. It is immutable, cheap
/// to copy, and depends on no file and on none of the caller's memory.
class STOKER_API Model {
 public:
  /// Reads an ONNX file, the model inside an engine file, or a Caffe prototxt, whose `weights` are
  /// in a caffemodel.
  static Model read(const std::string& path, const std::string& weights = {});
  /// The same from memory. External weights are looked for in `folder`.
  static Model parse(std::span<const std::byte> bytes, const std::string& folder = {});

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// The number of nodes in the source model.
  size_t node_count() const;

  /// The same network behind edited copies of `inputs()` and `outputs()`. Each may have another
  /// name or type, an input may fix open axes, and an output with an empty name is dropped.
  Model with_interface(const std::vector<TensorInfo>& inputs,
                       const std::vector<TensorInfo>& outputs) const;

  /// The same network with only these of its outputs, in this order.
  Model with_outputs(const std::vector<std::string>& names) const;

  /// The outputs by each operator's plainest definition, with no optimisation: a slow oracle.
  NamedTensors evaluate(const NamedTensors& inputs) const;

  /// The graph of primitives, for people.
  std::string text() const;

  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace stoker
