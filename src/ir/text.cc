// The text form of primitives and graphs, which is for people.

#include <fmt/core.h>

#include <array>

#include "ir/graph.h"
#include "ir/shape_rules.h"

namespace stoker::ir {
namespace {

class Printer {
 public:
  explicit Printer(std::span<const std::string> symbols) : symbols_(symbols) {}

  std::string operator()(const Dim& dim) const { return dim.text(symbols_); }
  std::string operator()(DataType type) const { return std::string(stoker::name_of(type)); }
  std::string operator()(Function function) const { return std::string(info(function).name); }

  std::string operator()(const std::string& text) const { return text; }

  std::string operator()(Combine combine) const {
    static constexpr std::array kNames = {"sum", "product", "min", "max"};
    return kNames.at(static_cast<size_t>(combine));
  }

  std::string operator()(const Literal& literal) const {
    constexpr int64_t kMostShown = 8;
    if (literal.count() > kMostShown) return "...";
    if (!is_float(literal.type)) return (*this)(literal.integers());
    return list(literal.floats(), [](double value) { return fmt::format("{:.7g}", value); });
  }

  template <class Item>
  std::string operator()(const std::vector<Item>& items) const {
    return list(items, *this);
  }

  template <class Field>
  std::string operator()(const Field& field) const {
    if constexpr (std::is_arithmetic_v<Field>) {
      return fmt::format("{}", field);
    } else {
      std::string fields;
      Field::fields(field, [&](std::string_view name, const auto& value) {
        fields += fmt::format("{}{}={}", fields.empty() ? "" : ", ", name, (*this)(value));
      });
      return std::string(Field::kName) + (fields.empty() ? "" : "{" + fields + "}");
    }
  }

 private:
  static std::string list(const auto& items, const auto& print) {
    std::string result;
    for (const auto& item : items) result += (result.empty() ? "" : ", ") + print(item);
    return "[" + result + "]";
  }

  std::span<const std::string> symbols_;
};

std::string line_of(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  std::string line = fmt::format("%{} = {}", id, text(node.op, graph.symbols));
  for (const NodeId operand : node.inputs) line += fmt::format(" %{}", operand);
  line += " : " + text(node.type, graph.symbols);
  if (!node.origins.empty()) line += "  # " + graph.origins[node.origins[0]].name;
  if (node.origins.size() > 1) line += fmt::format(" and {} more", node.origins.size() - 1);
  return line + "\n";
}

}  // namespace

std::string text(const Type& type, std::span<const std::string> symbols) {
  return std::string(stoker::name_of(type.element)) + text(type.shape, symbols);
}

std::string text(const Op& op, std::span<const std::string> symbols) {
  return std::visit(Printer(symbols), op);
}

std::string text(const Graph& graph) {
  std::string result;
  for (const Port& port : graph.inputs) {
    result += fmt::format("input '{}' %{}\n", port.name, port.node);
  }
  for (const Condition& condition : graph.conditions) {
    result += fmt::format("require {} {} {}  # {}\n", condition.left.text(graph.symbols),
                          condition.kind == Condition::Kind::equal ? "==" : "<=",
                          condition.right.text(graph.symbols), condition.reason);
  }
  for (NodeId id = 0; id < graph.size(); ++id) result += line_of(graph, id);
  for (const Port& port : graph.outputs) {
    result += fmt::format("output '{}' %{}\n", port.name, port.node);
  }
  return result;
}

}  // namespace stoker::ir
