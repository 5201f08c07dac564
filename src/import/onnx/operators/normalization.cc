#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

double epsilon_of(const Node& n) { return n.real("epsilon", 1e-5); }

Value normalize(const Node& n, Value x, int from, bool center) {
  return n.builder().add(ir::Normalize{axis_range(from, x.rank()), epsilon_of(n), center}, {x});
}

/// A parameter with an entry for each channel, or for each element of a sample.
Value by_channel(Value parameter, Value x) {
  return parameter.rank() > 1 ? parameter : along(parameter, std::min(1, x.rank() - 1), x.rank());
}

Value batch_normalization(const Node& n) {
  if (n.flag("training_mode"))
    fail("training mode is not supported; export the model in eval mode");
  const Value x = n[0];
  const auto parameter = [&](int index) { return cast(n[index], x.element()); };
  const Value gain = parameter(1) / apply(Function::sqrt, parameter(4) + epsilon_of(n));
  return x * by_channel(gain, x) + by_channel(parameter(2) - parameter(3) * gain, x);
}

Value instance_normalization(const Node& n) {
  const Value x = n.at_least(0, 3);
  return normalize(n, x, 2, true) * by_channel(n[1], x) + by_channel(n[2], x);
}

Value group_normalization(const Node& n) {
  const Value x = n.at_least(0, 2);
  const int64_t groups = n.integer("num_groups");
  if (groups < 1) fail("there must be at least 1 group");
  const Dim width = floor_div(x.dim(1), groups);
  const Value y = reshape(normalize(n, regroup(x, 1, 2, {groups, width}), 2, true), x.shape());
  // Before opset 21 a scale and a bias were for a whole group.
  const auto parameter = [&](int index) {
    const Value given = n.ranked(index, 1);
    return by_channel(given.dim(0) == x.dim(1) ? given : repeat(given, 0, width), x);
  };
  return y * parameter(1) + parameter(2);
}

Value variance(Value x, const Axes& axes) {
  const Value deviation = x - mean(x, axes);
  return mean(deviation * deviation, axes);
}

Variables layer_normalization(const Node& n) {
  const int from = n.axis(n[0].rank(), -1);
  Value y = normalize(n, n[0], from, true) * n[1];
  if (n.optional(2)) y = y + n[2];
  if (n.output_count() == 1) return {y};
  const Value x = as_float(n[0]);
  const Axes axes = axis_range(from, x.rank());
  const DataType stash = n.type("stash_type", {DataType::float32}).storage;
  return {y, cast(mean(x, axes), stash),
          cast(apply(Function::rsqrt, variance(x, axes) + epsilon_of(n)), stash)};
}

Value rms_normalization(const Node& n) {
  return cast(normalize(n, n[0], n.axis(n[0].rank(), -1), false), n[1].element()) * n[1];
}

Value mean_variance_normalization(const Node& n) {
  const Value x = n[0];
  Axes axes = checked_axes(n.has("axes") ? n.integers("axes") : Integers{0, 2, 3}, x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  return (x - mean(x, axes)) / (apply(Function::sqrt, variance(x, axes)) + n.real("epsilon", 1e-9));
}

Value lp_normalization(const Node& n) {
  const Value x = n[0];
  const Axes axes{n.axis(x.rank(), -1)};
  const int64_t order = n.integer("p", 2);
  if (order != 1 && order != 2) fail("p is {}, but must be 1 or 2", order);
  const Value norm =
      order == 1 ? sum(apply(Function::abs, x), axes) : apply(Function::sqrt, sum(x * x, axes));
  return replace(x / norm, equal(norm, 0.0), 0.0);
}

Value lrn(const Node& n) {
  return local_response_norm(n.at_least(0, 2), n.integer("size"), n.real("alpha", 1e-4),
                             n.real("beta", 0.75), n.real("bias", 1));
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", batch_normalization, kWiden},
    {"GroupNormalization", group_normalization},
    {"InstanceNormalization", instance_normalization},
    {"LRN", lrn, kWiden},
    {"LayerNormalization", layer_normalization},
    {"LpNormalization", lp_normalization, kWiden},
    {"MeanVarianceNormalization", mean_variance_normalization, kWiden},
    {"RMSNormalization", rms_normalization},
};

}  // namespace

constexpr Family kNormalization{"Normalization", kOperators};

}  // namespace stoker::import::onnx
