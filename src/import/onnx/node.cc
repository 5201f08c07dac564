#include "import/onnx/node.h"

#include <fmt/format.h>

#include <algorithm>

namespace stoker::import::onnx {
namespace {

template <class T>
T single(const std::vector<T>& values, std::string_view name, std::string_view kind) {
  if (values.size() != 1) fail("attribute '{}' must be one {}", name, kind);
  return values[0];
}

}  // namespace

const Variable& Node::variable(int index) const {
  return scope_.find(index < input_count() ? proto_.inputs[index] : "");
}

Variables Node::variables(int first) const {
  Variables all;
  for (int i = first; i < input_count(); ++i) all.push_back(variable(i));
  return all;
}

Value Node::optional(int index) const {
  if (!variable(index)) return {};
  return widens_ ? widen(variable(index).value()) : variable(index).value();
}

Value Node::operator[](int index) const {
  if (!variable(index)) fail("input {} is missing", index);
  return optional(index);
}

Value Node::ranked(int index, int rank) const {
  const Value x = (*this)[index];
  if (x.rank() != rank) fail("'{}' has {} axes but needs {}", proto_.inputs[index], x.rank(), rank);
  return x;
}

Value Node::at_least(int index, int rank) const {
  const Value x = (*this)[index];
  if (x.rank() < rank) {
    fail("'{}' has {} axes but needs at least {}", proto_.inputs[index], x.rank(), rank);
  }
  return x;
}

Values Node::inputs() const {
  Values values{(*this)[0]};
  for (int i = 1; i < input_count(); ++i) values.push_back((*this)[i]);
  return values;
}

Value Node::setting(std::string_view name, int index) const {
  if (!has(name)) return optional(index);
  const std::vector<double> floats = reals(name);
  if (!floats.empty()) {
    return constant(builder(),
                    ir::Literal::from_floats(DataType::float32, {std::ssize(floats)}, floats));
  }
  return dim_values(builder(), ir::to_shape(integers(name)));
}

Value Node::required_setting(std::string_view name, int index) const {
  const Value value = setting(name, index);
  if (!value) fail("'{}' is missing", name);
  return value;
}

const AttributeProto& Node::required(std::string_view name) const {
  const AttributeProto* attribute = scope_.attribute(proto_, name);
  if (attribute == nullptr) fail("attribute '{}' is missing", name);
  return *attribute;
}

int64_t Node::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  return otherwise && !has(name) ? *otherwise : single(required(name).integers, name, "integer");
}

bool Node::flag(std::string_view name, bool otherwise) const {
  return integer(name, otherwise ? 1 : 0) != 0;
}

double Node::real(std::string_view name, std::optional<double> otherwise) const {
  return otherwise && !has(name) ? *otherwise : single(required(name).floats, name, "float");
}

std::string_view Node::text(std::string_view name,
                            std::optional<std::string_view> otherwise) const {
  return otherwise && !has(name) ? *otherwise : single(required(name).texts, name, "string");
}

Integers Node::integers(std::string_view name, Integers otherwise) const {
  return has(name) && !required(name).integers.empty() ? required(name).integers
                                                       : std::move(otherwise);
}

std::vector<double> Node::reals(std::string_view name) const {
  if (!has(name)) return {};
  return {required(name).floats.begin(), required(name).floats.end()};
}

Names Node::texts(std::string_view name) const {
  return has(name) ? required(name).texts : Names();
}

Typed Node::tensor(std::string_view name) const {
  const auto& message = required(name).tensor;
  if (!message) fail("attribute '{}' must be a tensor", name);
  const Tensor tensor = scope_.importer().tensors.read(*message);
  return {constant(builder(), tensor.value), tensor.narrow};
}

const GraphProto& Node::graph(std::string_view name) const {
  if (!required(name).graph) fail("attribute '{}' must be a graph", name);
  return *required(name).graph;
}

std::string_view Node::choice(std::string_view name,
                              std::initializer_list<std::string_view> options) const {
  const std::string_view chosen = text(name, *options.begin());
  if (chosen.empty()) return *options.begin();
  if (std::ranges::count(options, chosen) == 0) {
    fail("attribute '{}' is '{}', but must be one of {}", name, chosen, fmt::join(options, ", "));
  }
  return chosen;
}

int Node::axis(int rank, std::optional<int64_t> otherwise) const {
  return checked_axis(integer("axis", otherwise), rank);
}

ElementType Node::type(std::string_view name, ElementType otherwise) const {
  return integer(name, 0) != 0 ? element_type(integer(name)) : otherwise;
}

}  // namespace stoker::import::onnx
