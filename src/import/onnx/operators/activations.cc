#include "import/indexing.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

Value gelu(const Node& n) {
  const bool exact = n.choice("approximate", {"none", "tanh"}) == "none";
  return apply(exact ? Function::gelu : Function::gelu_tanh, n[0]);
}

Value swish(const Node& n) { return n[0] * apply(Function::sigmoid, n[0] * n.real("alpha", 1)); }

Value celu(const Node& n) {
  const double alpha = n.real("alpha", 1);
  return select(n[0] < 0.0, apply(Function::expm1, n[0] / alpha) * alpha, n[0]);
}

Value selu(const Node& n) {
  return elu(n[0], n.real("alpha", 1.6732631921768188)) * n.real("gamma", 1.0507010221481323);
}

Value prelu(const Node& n) {
  // Before opset 7, a vector of slopes was for the channels.
  const bool by_channel = n.opset() < 7 && n[1].rank() == 1 && n[0].rank() > 1;
  return leaky_relu(n[0], by_channel ? along(n[1], 1, n[0].rank()) : n[1]);
}

Value shrink(const Node& n) {
  const Value x = is_float(n[0].element()) ? n[0] : cast(n[0], DataType::float64);
  const double bias = n.real("bias", 0), limit = n.real("lambd", 0.5);
  return cast(select(x < -limit, x + bias, where(x > limit, x - bias, 0.0)), n[0].element());
}

Value hardmax(Value x, int axis) {
  return cast(equal(coordinate(x, axis), arg_reduce(Combine::max, x, axis)), x.element());
}

/// Before opset 13 these take all axes from `axis` on as one.
template <Value (*kFormula)(Value, int)>
Value along_axis(const Node& n) {
  const Value x = n[0];
  if (n.opset() >= 13) return kFormula(x, n.axis(x.rank(), -1));
  const int axis = n.axis(x.rank(), std::min(1, x.rank() - 1));
  return reshape(kFormula(merge(x, axis, x.rank()), axis), x.shape());
}

Variables dropout(const Node& n) {
  if (n.optional(2) && !(n.optional(1) && n.builder().uniform(n[1]) == 0.0)) {
    // A ratio of 0 drops nothing even in training.
    const Value drops = n.optional(1) ? n[2] & (n[1] > 0.0) : n[2];
    require_equal(drops, extent_of(drops), 0, "training mode is not supported");
  }
  const DataType mask = n.opset() >= 10 ? DataType::boolean : n[0].element();
  return {n[0], broadcast(scalar(n.builder(), mask, 1), n[0].shape())};
}

constexpr Operator kOperators[] = {
    {"Celu", celu, kWiden},
    {"Dropout", dropout},
    {"Elu", [](const Node& n) { return elu(n[0], n.real("alpha", 1)); }, kWiden},
    {"GeGLU", [](const Node& n) { return gelu(n) * n[1]; }, kWiden},
    {"Gelu", gelu},
    {"HardSigmoid",
     [](const Node& n) { return hard_sigmoid(n[0], n.real("alpha", 0.2), n.real("beta", 0.5)); },
     kWiden},
    {"HardSwish", [](const Node& n) { return n[0] * hard_sigmoid(n[0], 1.0 / 6, 0.5); }, kWiden},
    {"Hardmax", along_axis<hardmax>},
    {"LeakyRelu", [](const Node& n) { return leaky_relu(n[0], n.real("alpha", 0.01)); }},
    {"LogSoftmax", along_axis<log_softmax>, kWiden},
    {"Mish", [](const Node& n) { return n[0] * apply(Function::tanh, softplus(n[0])); }, kWiden},
    {"PRelu", prelu},
    {"Relu", [](const Node& n) { return apply(Function::relu, n[0]); }},
    {"Selu", selu, kWiden},
    {"Shrink", shrink},
    {"Sigmoid", [](const Node& n) { return apply(Function::sigmoid, n[0]); }},
    {"Softmax", along_axis<softmax>},
    {"Softplus", [](const Node& n) { return softplus(n[0]); }, kWiden},
    {"Softsign", [](const Node& n) { return softsign(n[0]); }, kWiden},
    {"SwiGLU", [](const Node& n) { return swish(n) * n[1]; }, kWiden},
    {"Swish", swish, kWiden},
    {"Tanh", [](const Node& n) { return apply(Function::tanh, n[0]); }},
    {"ThresholdedRelu", [](const Node& n) { return where(n[0] > n.real("alpha", 1), n[0], 0.0); }},
};

}  // namespace

constexpr Family kActivations{"Activations", kOperators};

}  // namespace stoker::import::onnx
