#pragma once

#include "NvInfer.h"
#include "compat/tensorrt/src/reporter.h"
#include "compat/tensorrt/src/types.h"

namespace stoker::tensorrt {

/// A parsed model, and the program's edits of its inputs and outputs.
class TENSORRTAPI Network final : public nvinfer1::INetworkDefinition {
 public:
  Network(const Reporter& reporter, bool implicit_batch);
  ~Network() override;

  /// For parsers. The inputs begin with `shapes`, if given. Throws if there is a model already.
  void set_model(Model model, std::span<const Shape> shapes = {});
  const Reporter& reporter() const { return reporter_; }
  /// With the edits. Throws if there is no model, or if an edit failed or doesn't suit it.
  Model model() const;
  /// Whether the program has set to -1 a batch axis that the model fixes at 1.
  bool opens_batch() const;
  /// Of the tensors that were given a dynamic range.
  Scales stated_scales() const;

  int32_t getNbInputs() const noexcept override { return inputs_.size(); }
  int32_t getNbOutputs() const noexcept override { return outputs_.size(); }
  nvinfer1::ITensor* getInput(int32_t index) const noexcept override;
  nvinfer1::ITensor* getOutput(int32_t index) const noexcept override;
  void markOutput(nvinfer1::ITensor& tensor) noexcept override;
  void unmarkOutput(nvinfer1::ITensor& tensor) noexcept override;
  int32_t getNbLayers() const noexcept override { return model_ ? model_->node_count() : 0; }
  const char* getName() const noexcept override { return name_.c_str(); }
  void setName(const char* name) noexcept override;
  bool hasImplicitBatchDimension() const noexcept override { return implicit_batch_; }

 private:
  class Port;

  /// An edit returns nothing, so its failure fails the build too.
  template <class Body>
  void edit(const char* call, Body body) noexcept;

  Reporter reporter_;
  bool implicit_batch_;
  std::string name_ = "Unnamed Network 0";
  std::optional<Model> model_;
  /// The model's inputs and outputs, of which `outputs_` has those that are marked.
  std::vector<std::unique_ptr<Port>> inputs_, all_outputs_;
  std::vector<Port*> outputs_;
  const char* failed_edit_ = nullptr;
};

}  // namespace stoker::tensorrt
