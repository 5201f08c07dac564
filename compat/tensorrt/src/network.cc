#include "compat/tensorrt/src/network.h"

#include <cmath>

namespace stoker::tensorrt {

template <class Body>
void Network::edit(const char* call, Body body) noexcept {
  if (!reporter_.guard(call, body)) failed_edit_ = call;
}

class Network::Port final : public nvinfer1::ITensor {
 public:
  Port(Network& network, const TensorInfo& original, bool is_input)
      : network_(network), original_(original), edited_(original), is_input_(is_input) {}

  bool opens_batch() const {
    return !edited_.shape.empty() && edited_.shape[0] == kOpen && original_.shape[0] == 1;
  }
  /// An opened batch stays 1 in the model, and runs row by row.
  TensorInfo info() const {
    TensorInfo info = edited_;
    if (opens_batch()) info.shape[0] = 1;
    return info;
  }

  const std::string& original_name() const { return original_.name; }
  /// An implicit batch stays as the model has it.
  void set_shape(Shape shape) {
    if (hidden_axes() != 0) shape[0] = original_.shape[0];
    edited_.shape = std::move(shape);
  }

  const char* getName() const noexcept override { return edited_.name.c_str(); }
  void setName(const char* name) noexcept override {
    network_.edit(__func__, [&] {
      if (checked(name).empty()) fail("A tensor's name can't be empty.");
      edited_.name = name;
    });
  }
  nvinfer1::DataType getType() const noexcept override {
    return to_tensorrt(edited_.type, network_.reporter_.predates_version_10());
  }
  void setType(nvinfer1::DataType type) noexcept override {
    network_.edit(__func__, [&] {
      if (type == nvinfer1::DataType::kINT8 && original_.type <= DataType::float64) {
        fail("'{}' can't be INT8, since Stoker has no scale for it.", edited_.name);
      }
      edited_.type = from_tensorrt(type);
    });
  }
  bool isNetworkInput() const noexcept override { return is_input_; }
  bool setDynamicRange(float min, float max) noexcept override {
    return network_.reporter_.guard(__func__, [&] {
      if (!std::isfinite(min) || !std::isfinite(max) || min > max) {
        fail("'{}' can't range from {} to {}.", edited_.name, min, max);
      }
      range_ = std::max(-min, max);
    });
  }
  void resetDynamicRange() noexcept override { range_ = 0; }
  float getDynamicRangeMax() const noexcept override { return range_; }

 private:
  size_t hidden_axes() const {
    return network_.implicit_batch_ && !original_.shape.empty() ? 1 : 0;
  }

  Dims64 getDimensions64() const noexcept override {
    return network_.reporter_.guard("getDimensions", kNoDims, [&] {
      return to_dims(std::span(edited_.shape).subspan(hidden_axes()));
    });
  }
  void setDimensions64(const Dims64& dims) noexcept override {
    network_.edit("setDimensions", [&] {
      if (!is_input_)
        fail("'{}' is an output, whose shape follows from the inputs'.", edited_.name);
      Shape shape = to_shape(dims);
      if (hidden_axes() != 0) shape.insert(shape.begin(), original_.shape[0]);
      if (shape.size() != original_.shape.size()) {
        fail("'{}' is {}, so it can't be {}.", edited_.name, to_string(original_.shape),
             to_string(shape));
      }
      edited_.shape = std::move(shape);
    });
  }

  Network& network_;
  TensorInfo original_, edited_;
  bool is_input_;
  float range_ = 0;
};

Network::Network(const Reporter& reporter, bool implicit_batch)
    : reporter_(reporter), implicit_batch_(implicit_batch) {}

Network::~Network() = default;

void Network::set_model(Model model, std::span<const Shape> shapes) {
  if (model_) fail("The network already holds a model. Parse each into a network of its own.");
  for (const TensorInfo& input : model.inputs()) {
    inputs_.push_back(std::make_unique<Port>(*this, input, true));
    if (!shapes.empty()) inputs_.back()->set_shape(shapes[inputs_.size() - 1]);
  }
  for (const TensorInfo& output : model.outputs()) {
    outputs_.push_back(
        all_outputs_.emplace_back(std::make_unique<Port>(*this, output, false)).get());
  }
  model_ = std::move(model);
}

Model Network::model() const {
  if (!model_) fail("The network is empty. Parse a model into it first.");
  if (failed_edit_ != nullptr) fail("An earlier call of {} on the network failed.", failed_edit_);
  if (outputs_.empty()) fail("The network has no output.");
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  for (const auto& input : inputs_) inputs.push_back(input->info());
  std::vector<std::string> marked;
  for (const Port* output : outputs_) {
    outputs.push_back(output->info());
    marked.push_back(output->original_name());
  }
  const bool is_edited = inputs != model_->inputs() || outputs != model_->outputs();
  return is_edited ? model_->with_outputs(marked).with_interface(inputs, outputs) : *model_;
}

bool Network::opens_batch() const { return std::ranges::any_of(inputs_, &Port::opens_batch); }

Scales Network::stated_scales() const {
  Scales scales;
  for (const auto* ports : {&inputs_, &all_outputs_}) {
    for (const auto& port : *ports) {
      if (port->dynamicRangeIsSet())
        scales[port->getName()] = port->getDynamicRangeMax() / INT8_MAX;
    }
  }
  return scales;
}

nvinfer1::ITensor* Network::getInput(int32_t index) const noexcept {
  return reporter_.guard<Port*>(
      __func__, nullptr, [&] { return inputs_[checked(index, inputs_.size(), "input")].get(); });
}

nvinfer1::ITensor* Network::getOutput(int32_t index) const noexcept {
  return reporter_.guard<Port*>(
      __func__, nullptr, [&] { return outputs_[checked(index, outputs_.size(), "output")]; });
}

void Network::markOutput(nvinfer1::ITensor& tensor) noexcept {
  edit(__func__, [&] {
    const auto found = std::ranges::find(all_outputs_, &tensor, &std::unique_ptr<Port>::get);
    if (found == all_outputs_.end())
      fail("'{}' is not one of this model's outputs.", tensor.getName());
    if (std::ranges::count(outputs_, &tensor) == 0) outputs_.push_back(found->get());
  });
}

void Network::unmarkOutput(nvinfer1::ITensor& tensor) noexcept { std::erase(outputs_, &tensor); }

void Network::setName(const char* name) noexcept {
  edit(__func__, [&] { name_ = checked(name); });
}

}  // namespace stoker::tensorrt
