#include "import/onnx/scope.h"

#include <algorithm>

#include "base/error.h"
#include "import/capacity.h"
#include "import/onnx/control.h"
#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

const AttributeProto* find_attribute(const std::vector<AttributeProto>& attributes,
                                     std::string_view name) {
  const auto found = std::ranges::find(attributes, name, &AttributeProto::name);
  return found != attributes.end() ? &*found : nullptr;
}

}  // namespace

Value Variable::value() const {
  if (!tensor.value)
    fail("a tensor is needed, but {}", is_sequence() ? "got a sequence" : "is missing");
  return tensor.value;
}

Scope::Scope(Importer& importer) : importer_(importer) {}

Scope::Scope(const Scope& around, const Call* call)
    : importer_(around.importer_),
      outer_(call != nullptr ? nullptr : &around),
      call_(call != nullptr ? call : around.call_),
      depth_(around.depth_ + 1) {
  if (depth_ > kMaxNesting) fail("calls and subgraphs nest past the limit of {}", kMaxNesting);
}

int64_t Scope::opset(std::string_view domain) const {
  if (call_ != nullptr && call_->function.opsets.contains(domain)) {
    return call_->function.opsets.at(domain);
  }
  const Opsets& opsets = importer_.model.opsets;
  return opsets.contains(domain) ? opsets.at(domain) : kLatestOpset;
}

void Scope::define(std::string_view name, Variable variable) {
  if (!name.empty()) variables_[name] = std::move(variable);
}

void Scope::define_initializers(const GraphProto& graph) {
  for (const std::string_view message : graph.initializers) {
    const Tensor tensor = importer_.tensors.read(message);
    define(tensor.name, Typed{constant(importer_.builder, tensor.value), tensor.narrow});
  }
}

const Variable& Scope::find(std::string_view name) const {
  static const Variable kNothing;
  if (name.empty()) return kNothing;
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    const auto found = scope->variables_.find(name);
    if (found != scope->variables_.end()) return found->second;
  }
  fail("'{}' is no input, initializer or output of a node", name);
}

const AttributeProto* Scope::attribute(const NodeProto& node, std::string_view name) const {
  const AttributeProto* own = find_attribute(node.attributes, name);
  if (own == nullptr || own->reference.empty()) return own;
  if (call_ == nullptr) fail("attribute '{}' refers to a caller, but is in no function", name);
  const AttributeProto* given = call_->caller.attribute(call_->node, own->reference);
  return given != nullptr ? given : find_attribute(call_->function.defaults, own->reference);
}

void Scope::define_outputs(const NodeProto& node, Variables results) {
  results.resize(node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].tensor.value) check_capacity(results[i].value().shape());
    define(node.outputs[i], std::move(results[i]));
  }
}

Variables Scope::lower(const GraphProto& graph, size_t first) {
  for (size_t i = first; i < graph.nodes.size(); ++i) {
    const NodeProto& node = graph.nodes[i];
    try {
      try {
        define_outputs(node, lower_node(node));
      } catch (const RanksDiffer& fork) {
        // The rest of the graph moves into the branches. PyTorch exports each squeeze of an open
        // axis like this, and usually only one side suits what follows.
        return choose(importer_.builder, fork.condition, [&](bool taken) {
          Scope side(*this, nullptr);
          side.define_outputs(node, fork.branch(taken));
          return side.lower(graph, i + 1);
        });
      }
    } catch (const Error& error) {
      fail("{}: {}", describe(node), error.what());
    }
  }
  Variables outputs;
  for (const PortProto& output : graph.outputs) outputs.push_back(find(output.name));
  return outputs;
}

Variables Scope::lower_with(const GraphProto& graph, const Variables& arguments) {
  if (arguments.size() > graph.inputs.size()) {
    fail("its body takes {} inputs but is given {}", graph.inputs.size(), arguments.size());
  }
  define_initializers(graph);
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const std::string_view name = graph.inputs[i].name;
    if (i < arguments.size() || !defines(name)) {
      define(name, i < arguments.size() ? arguments[i] : Variable());
    }
  }
  return lower(graph);
}

Variables Scope::lower_subgraph(const GraphProto& graph, const Variables& arguments) const {
  return Scope(*this, nullptr).lower_with(graph, arguments);
}

Variables Scope::call(const FunctionProto& function, const NodeProto& node) const {
  Variables arguments;
  for (const std::string_view name : node.inputs) arguments.push_back(find(name));
  const Call call{*this, node, function};
  return Scope(*this, &call).lower_with(function.body, arguments);
}

Variables Scope::lower_node(const NodeProto& node) const {
  if (++importer_.nodes_lowered > kMaxNodes) {
    fail("with functions and loops spelled out, the model is past the limit of {} nodes",
         kMaxNodes);
  }
  if (const FunctionProto* function = importer_.model.callee(node)) return call(*function, node);
  const std::string_view result = node.outputs.size() == 1 ? node.outputs[0] : "";
  importer_.builder.begin_origin(
      {std::string(node.name), std::string(node.op_type), std::string(result)});
  return find_operator(node)->lower(*this, node);
}

}  // namespace stoker::import::onnx
