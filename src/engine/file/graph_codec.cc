#include "engine/file/graph_codec.h"

#include "engine/file/enum_names.h"
#include "engine/tensors.h"

namespace stoker::engine {
namespace {

using manifest::AttributeT;
using Attributes = std::vector<std::unique_ptr<AttributeT>>;

template <class T>
concept Record = requires { T::kName; };
template <class T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;

template <class T>
T& append(std::vector<std::unique_ptr<T>>& list) {
  return *list.emplace_back(std::make_unique<T>());
}

/// Like the `fields` of a primitive.
void literal_fields(auto& literal, auto&& visit) {
  visit("type", literal.type);
  visit("shape", literal.shape);
  visit("bytes", literal.bytes);
}

class Encoder {
 public:
  explicit Encoder(DataSection& data) : data_(data) {}

  template <class T>
  void put_fields(const T& record, Attributes& attributes) {
    const auto put_field = [&](std::string_view name, const auto& value) {
      AttributeT& attribute = append(attributes);
      attribute.name = name;
      put(value, attribute);
    };
    if constexpr (Record<T>) {
      T::fields(record, put_field);
    } else {
      literal_fields(record, put_field);
    }
  }

 private:
  template <class T>
  void put(const T& value, AttributeT& to) {
    if constexpr (List<T>) {
      for (const auto& element : value) put(element, to);
    } else if constexpr (std::is_integral_v<T>) {
      to.integers.push_back(value);
    } else if constexpr (std::is_floating_point_v<T>) {
      to.reals.push_back(value);
    } else if constexpr (std::is_enum_v<T>) {
      to.texts.push_back(enum_name(value));
    } else if constexpr (std::is_same_v<T, ir::Dim>) {
      to.texts.push_back(value.text());
    } else if constexpr (std::is_same_v<T, std::string>) {
      to.texts.push_back(value);
    } else if constexpr (std::is_same_v<T, Bytes>) {
      to.data.push_back(data_.add(value.text()));
    } else {
      put_fields(value, append(to.fields).fields);
    }
  }

  DataSection& data_;
};

void require(bool holds, std::string_view what) {
  if (!holds) fail("It is damaged: {} is not valid.", what);
}

class Decoder {
 public:
  Decoder(const Bytes& data, size_t symbol_count) : data_(data), symbol_count_(symbol_count) {}

  template <size_t i = 0>
  ir::Op op(const manifest::NodeT& node) const {
    if constexpr (i == std::variant_size_v<ir::Op>) {
      fail("It uses the primitive '{}', which needs a newer Stoker.", node.primitive);
    } else {
      using Primitive = std::variant_alternative_t<i, ir::Op>;
      if (node.primitive != Primitive::kName) return op<i + 1>(node);
      return get_fields<Primitive>(node.attributes);
    }
  }

  ir::Dim dim(const std::string& text) const {
    ir::Dim parsed = ir::Dim::parse(text);
    for (const int symbol : parsed.symbols()) require(symbol < symbol_count_, text);
    return parsed;
  }

 private:
  /// An attribute that the file lacks keeps its default, so a primitive can gain one.
  template <class T>
  T get_fields(const Attributes& attributes) const {
    T record{};
    for (const auto& attribute : attributes) {
      bool known = false;
      const auto get_field = [&]<class Field>(std::string_view name, Field& value) {
        if (name != attribute->name) return;
        known = true;
        value = get<Field>(*attribute);
      };
      if constexpr (Record<T>) {
        T::fields(record, get_field);
      } else {
        literal_fields(record, get_field);
      }
      if (!known) fail("It uses the attribute '{}', which needs a newer Stoker.", attribute->name);
    }
    if constexpr (!Record<T>) {
      require(record.bytes.size == byte_count(record.type, record.shape), "a weight's size");
      const auto is_bit = [](std::byte value) { return value <= std::byte{1}; };
      require(record.type != DataType::boolean || std::ranges::all_of(record.bytes.span(), is_bit),
              "a boolean");
    }
    return record;
  }

  template <class T>
  T get(const AttributeT& from) const {
    if constexpr (List<T>) {
      return get_all<typename T::value_type>(from);
    } else {
      const std::vector<T> values = get_all<T>(from);
      require(values.size() == 1, from.name);
      return values[0];
    }
  }

  template <class T>
  std::vector<T> get_all(const AttributeT& from) const {
    std::vector<T> values;
    if constexpr (std::is_integral_v<T>) {
      values.assign(from.integers.begin(), from.integers.end());
    } else if constexpr (std::is_floating_point_v<T>) {
      values.assign(from.reals.begin(), from.reals.end());
    } else if constexpr (std::is_enum_v<T>) {
      for (const std::string& text : from.texts) values.push_back(enum_named<T>(text));
    } else if constexpr (std::is_same_v<T, ir::Dim>) {
      for (const std::string& text : from.texts) values.push_back(dim(text));
    } else if constexpr (std::is_same_v<T, std::string>) {
      values = from.texts;
    } else if constexpr (std::is_same_v<T, Bytes>) {
      for (const manifest::Extent& extent : from.data) values.push_back(slice_of(data_, extent));
    } else {
      for (const auto& record : from.fields) values.push_back(get_fields<T>(record->fields));
    }
    return values;
  }

  const Bytes& data_;
  size_t symbol_count_;
};

using StoredPorts = std::vector<std::unique_ptr<manifest::PortT>>;

StoredPorts encode_ports(std::span<const ir::Port> ports) {
  StoredPorts stored;
  for (const ir::Port& port : ports) append(stored) = {{}, port.name, port.node};
  return stored;
}

std::vector<ir::Port> decode_ports(const StoredPorts& stored, size_t node_count) {
  std::vector<ir::Port> ports;
  for (const auto& port : stored) {
    require(static_cast<size_t>(port->node) < node_count, port->name);
    ports.push_back({port->name, port->node});
  }
  return ports;
}

}  // namespace

std::unique_ptr<manifest::GraphT> encode_graph(const ir::Graph& graph, DataSection& data) {
  auto stored = std::make_unique<manifest::GraphT>();
  for (const ir::Node& node : graph.nodes) {
    manifest::NodeT& entry = append(stored->nodes);
    entry.primitive = ir::name_of(node.op);
    std::visit([&](const auto& op) { Encoder(data).put_fields(op, entry.attributes); }, node.op);
    entry.inputs = node.inputs;
    entry.origins = node.origins;
  }
  stored->inputs = encode_ports(graph.inputs);
  stored->outputs = encode_ports(graph.outputs);
  stored->symbols = graph.symbols;
  for (const auto& [kind, left, right, reason] : graph.conditions) {
    append(stored->conditions) = {{}, enum_name(kind), left.text(), right.text(), reason};
  }
  for (const auto& [name, op_type, result, is_wide] : graph.origins)
    append(stored->origins) = {{}, name, op_type, result, is_wide};
  return stored;
}

ir::Graph decode_graph(const manifest::GraphT& stored, const Bytes& data) {
  const Decoder decoder(data, stored.symbols.size());
  ir::Graph graph;
  graph.symbols = stored.symbols;
  for (const auto& origin : stored.origins)
    graph.origins.push_back({origin->name, origin->op_type, origin->result, origin->is_wide});
  for (const auto& condition : stored.conditions) {
    graph.conditions.push_back({enum_named<ir::Condition::Kind>(condition->kind),
                                decoder.dim(condition->left), decoder.dim(condition->right),
                                condition->reason});
  }
  for (const auto& node : stored.nodes) {
    for (const size_t input : node->inputs) require(input < graph.nodes.size(), "an operand");
    for (const size_t origin : node->origins) require(origin < graph.origins.size(), "an origin");
    graph.add(decoder.op(*node), node->inputs, node->origins);
  }
  graph.inputs = decode_ports(stored.inputs, graph.nodes.size());
  graph.outputs = decode_ports(stored.outputs, graph.nodes.size());
  ir::verify(graph);
  return graph;
}

}  // namespace stoker::engine
