#include "import/onnx/operators.h"

#include "import/unsupported.h"

namespace stoker::import::onnx {
namespace {

constexpr const Family* kFamilies[] = {
    &kArithmetic, &kActivations,  &kTypes,         &kPacking,     &kGenerators, &kShapes,
    &kSlicing,    &kGathering,    &kScattering,    &kReductions,  &kOrdering,   &kProducts,
    &kAttention,  &kConvolutions, &kNormalization, &kResizing,    &kSampling,   &kDetection,
    &kSignal,     &kNgrams,       &kRecurrent,     &kControlFlow, &kSequences,
};

std::string full_name(const NodeProto& node) {
  return node.domain.empty() ? std::string(node.op_type)
                             : fmt::format("{}.{}", node.domain, node.op_type);
}

/// The type that a widened lowering's results return to.
DataType narrowed_type(const Node& node) {
  for (int i = 0; i < node.input_count(); ++i) {
    const Value input = node.variable(i).tensor.value;
    if (input && is_float(input.element())) {
      return is_half(input.element()) ? input.element() : DataType::float32;
    }
  }
  return DataType::float32;
}

void collect_unknown(const ModelProto& model, const GraphProto& graph, Unsupported& unknown) {
  for (const NodeProto& node : graph.nodes) {
    if (model.callee(node) == nullptr && find_operator(node) == nullptr) {
      unknown.add(full_name(node), node.name);
    }
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.graph) collect_unknown(model, *attribute.graph, unknown);
    }
  }
}

}  // namespace

Variables Operator::lower(const Scope& scope, const NodeProto& proto) const {
  const Node node(scope, proto, halves_ == Halves::widened);
  if (node.opset() < 7 && node.has("broadcast") && node.has("axis")) {
    fail("it broadcasts as opsets before 7 did; upgrade the model with onnx.version_converter");
  }
  Variables results = general_ != nullptr ? general_(node) : Variables{single_(node)};
  for (Variable& result : results) {
    Value& value = result.tensor.value;
    if (halves_ == Halves::widened && value && value.element() == DataType::float32) {
      value = cast(value, narrowed_type(node));
    }
  }
  const Typed& first = node.variable(0).tensor;
  if (single_ != nullptr && first.value && first.value.element() == results[0].value().element()) {
    results[0].tensor.narrow = first.narrow;
  }
  return results;
}

std::span<const Family* const> families() { return kFamilies; }

const Operator* find_operator(const NodeProto& node) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const Family* family : kFamilies) {
      for (const Operator& entry : family->operators) by_name[entry.name()] = &entry;
    }
    return by_name;
  }();
  const auto found = kByName.find(full_name(node));
  return found != kByName.end() ? found->second : nullptr;
}

void check_supported(const ModelProto& model) {
  if (model.opsets.contains("") && model.opsets.at("") > kLatestOpset) {
    fail("the model has opset {}, and the latest supported is {}; export it with an earlier one",
         model.opsets.at(""), kLatestOpset);
  }
  Unsupported unknown;
  collect_unknown(model, model.graph, unknown);
  for (const FunctionProto& function : model.functions) {
    collect_unknown(model, function.body, unknown);
  }
  unknown.refuse("node");
}

}  // namespace stoker::import::onnx
