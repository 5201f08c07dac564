#include <cmath>

#include "import/caffe/layer.h"
#include "import/windows.h"

namespace stoker::import::caffe {
namespace {

template <Function kFunction>
Values unary(const Layer& l) {
  return {apply(kFunction, l.x())};
}

Values relu(const Layer& l) {
  const double slope = l.message["relu_param"].real("negative_slope", 0);
  return {slope == 0 ? apply(Function::relu, l.x()) : leaky_relu(l.x(), slope)};
}

Value shifted(const Layer& l, const Message& p) {
  return l.x() * p.real("scale", 1) + p.real("shift", 0);
}

/// The natural logarithm of the base, for which -1 means e.
double log_base(const Message& p) {
  return p.real("base", -1) == -1 ? 1 : std::log(p.real("base"));
}

Values power(const Layer& l) {
  const Message& p = l.message["power_param"];
  const double exponent = p.real("power", 1);
  return {exponent == 1 ? shifted(l, p) : apply(Function::pow, shifted(l, p), exponent)};
}

Values exponential(const Layer& l) {
  const Message& p = l.message["exp_param"];
  return {apply(Function::exp, shifted(l, p) * log_base(p))};
}

Values logarithm(const Layer& l) {
  const Message& p = l.message["log_param"];
  return {apply(Function::log, shifted(l, p)) / log_base(p)};
}

Values clip(const Layer& l) {
  return {clamp(l.x(), l.message["clip_param"].real("min"), l.message["clip_param"].real("max"))};
}

Values swish(const Layer& l) {
  return {l.x() * apply(Function::sigmoid, l.x() * l.message["swish_param"].real("beta", 1))};
}

Values threshold(const Layer& l) {
  return {as_float(l.x() > l.message["threshold_param"].real("threshold", 0))};
}

Values eltwise(const Layer& l) {
  const Message& p = l.message["eltwise_param"];
  const std::string_view operation = p.choice("operation", {"PROD", "SUM", "MAX"}, "SUM");
  const Function function = operation == "SUM"   ? Function::add
                            : operation == "MAX" ? Function::max
                                                 : Function::mul;
  const std::vector<double> factors = p.reals("coeff");
  const auto term = [&](size_t i) {
    return factors.empty() ? l.bottom(i) : l.bottom(i) * factors[i];
  };
  if (!factors.empty() && factors.size() != l.bottoms.size())
    fail("it needs a coeff for each bottom");
  Value result = term(0);
  for (size_t i = 1; i < l.bottoms.size(); ++i) result = apply(function, result, term(i));
  return {result};
}

Values lrn(const Layer& l) {
  const Message& p = l.message["lrn_param"];
  const Value x = l.bottom(0, 4);
  const int64_t size = p.integer("local_size", 5);
  const double alpha = p.real("alpha", 1), beta = p.real("beta", 0.75);
  if (p.choice("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}, "0") == "ACROSS_CHANNELS") {
    return {local_response_norm(x, size, alpha, beta, p.real("k", 1))};
  }
  const Window window{
      {size, size}, {1, 1}, {1, 1}, Shape(2, (size - 1) / 2), Shape(2, (size - 1) / 2)};
  return {x * apply(Function::pow, average_pool(x * x, window, &window) * alpha + 1.0, -beta)};
}

Values mvn(const Layer& l) {
  const Message& p = l.message["mvn_param"];
  const Axes axes = axis_range(p.flag("across_channels") ? 1 : 2, l.x().rank());
  const Value centered = l.x() - mean(l.x(), axes);
  if (!p.flag("normalize_variance", true)) return {centered};
  return {centered /
          (apply(Function::sqrt, mean(centered * centered, axes)) + p.real("eps", 1e-9))};
}

Values reduction(const Layer& l) {
  const Message& p = l.message["reduction_param"];
  const std::string_view operation =
      p.choice("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, "SUM", 1);
  const int axis = l.axis(p, 0);
  Value x = merge(l.x(), axis, l.x().rank());
  if (operation == "ASUM") x = apply(Function::abs, x);
  if (operation == "SUMSQ") x = x * x;
  return {squeeze(operation == "MEAN" ? mean(x, {axis}) : sum(x, {axis}), axis) *
          p.real("coeff", 1)};
}

constexpr LayerType kTypes[] = {
    {"AbsVal", unary<Function::abs>},
    {"BNLL", [](const Layer& l) { return Values{softplus(l.x())}; }},
    {"Clip", clip},
    {"Dropout", [](const Layer& l) { return Values{l.x()}; }},
    {"ELU",
     [](const Layer& l) { return Values{elu(l.x(), l.message["elu_param"].real("alpha", 1))}; }},
    {"Eltwise", eltwise},
    {"Exp", exponential},
    {"LRN", lrn},
    {"Log", logarithm},
    {"MVN", mvn},
    {"Power", power},
    {"ReLU", relu},
    {"ReLU6", [](const Layer& l) { return Values{clamp(l.x(), 0.0, 6.0)}; }},
    {"Reduction", reduction},
    {"Sigmoid", unary<Function::sigmoid>},
    {"Softmax",
     [](const Layer& l) { return Values{softmax(l.x(), l.axis(l.message["softmax_param"]))}; }},
    {"Swish", swish},
    {"TanH", unary<Function::tanh>},
    {"Threshold", threshold},
};

}  // namespace

constexpr std::span<const LayerType> kElementwiseLayers = kTypes;

}  // namespace stoker::import::caffe
