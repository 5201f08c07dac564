#include "engine/support/models.h"

#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <protozero/pbf_writer.hpp>
#include <random>
#include <variant>

namespace stoker::testing {
namespace {

using protozero::pbf_writer;
using Axis = std::variant<int, const char*>;
using Attributes = std::map<std::string, std::variant<int, std::vector<int>>>;

constexpr int kFloat = 1;
constexpr int kInt64 = 7;

/// Writes a GraphProto. The numbers are onnx.proto's fields.
class Graph {
 public:
  std::string input(const std::string& name, const std::vector<Axis>& axes, int type = kFloat) {
    pbf_writer value(graph_, 11);
    value.add_string(1, name);
    pbf_writer kind(value, 2);
    pbf_writer tensor(kind, 1);
    tensor.add_int32(1, type);
    pbf_writer shape(tensor, 2);
    for (const Axis& axis : axes) {
      pbf_writer dim(shape, 1);
      if (const int* const extent = std::get_if<int>(&axis)) {
        dim.add_int64(1, *extent);
      } else {
        dim.add_string(2, std::get<const char*>(axis));
      }
    }
    return name;
  }

  std::string constant(const Tensor& values) {
    std::string name = fresh_name("constant");
    pbf_writer tensor(graph_, 5);
    for (const int64_t extent : values.shape()) tensor.add_int64(1, extent);
    tensor.add_int32(2, values.type() == DataType::int64 ? kInt64 : kFloat);
    tensor.add_string(8, name);
    tensor.add_bytes(9, static_cast<const char*>(values.data()), values.bytes());
    return name;
  }
  std::string integers(const std::vector<int64_t>& values) {
    return constant(Tensor::of({std::ssize(values)}, values));
  }
  std::string weights(const Shape& shape) {
    const Tensor tensor = noise(shape, count_);
    for (float& value : tensor.values<float>()) value /= std::sqrt(tensor.count() / shape[0]);
    return constant(tensor);
  }

  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}, std::string output = {}) {
    if (output.empty()) output = fresh_name(op);
    pbf_writer node(graph_, 1);
    for (const std::string& input : inputs) node.add_string(1, input);
    node.add_string(2, output);
    node.add_string(3, fresh_name(op));
    node.add_string(4, op);
    for (const auto& [name, value] : attributes) {
      pbf_writer attribute(node, 5);
      attribute.add_string(1, name);
      const int* const scalar = std::get_if<int>(&value);
      attribute.add_int32(20, scalar != nullptr ? 2 : 7);
      if (scalar != nullptr) {
        attribute.add_int64(3, *scalar);
      } else {
        for (const int element : std::get<1>(value)) attribute.add_int64(8, element);
      }
    }
    return output;
  }
  std::string conv(const std::string& x, int64_t from, int64_t to, int stride) {
    return node("Conv", {x, weights({to, from, 3, 3})},
                {{"pads", std::vector{1, 1, 1, 1}}, {"strides", std::vector{stride, stride}}});
  }

  Graph& output(const std::string& name, const std::string& value) {
    node("Identity", {value}, {}, name);
    pbf_writer(graph_, 12).add_string(1, name);
    return *this;
  }

  std::string model() const {
    std::string file;
    pbf_writer model(file);
    model.add_int64(1, 8);
    model.add_message(7, bytes_);
    pbf_writer(model, 8).add_int64(2, 17);
    return file;
  }

 private:
  std::string fresh_name(const std::string& stem) { return stem + std::to_string(count_++); }

  std::string bytes_;
  pbf_writer graph_{bytes_};
  unsigned count_ = 0;
};

}  // namespace

std::string detector() {
  Graph g;
  std::string x = g.input("images:0", {"n", "h", "w", 3});
  x = g.node("Transpose", {x}, {{"perm", std::vector{0, 3, 1, 2}}});
  x = g.node("Relu", {g.conv(x, 3, 8, 2)});
  x = g.conv(x, 8, 8, 1);
  const std::string scale = g.weights({8});
  return g.output("features", g.node("InstanceNormalization", {x, scale, scale})).model();
}

std::string scorer() {
  Graph g;
  const std::string mean = g.node("ReduceMean", {g.input("x", {"n", 64, 64, 3})},
                                  {{"axes", std::vector{1, 2}}, {"keepdims", 0}});
  return g.output("score", g.node("MatMul", {mean, g.weights({3, 1})})).model();
}

std::string perceptron() {
  Graph g;
  const std::string sums = g.node("MatMul", {g.input("x", {"n", 32}), g.weights({32, 32})});
  const std::string hidden = g.node("Relu", {sums}, {}, "hidden");
  return g.output("y", g.node("MatMul", {hidden, g.weights({32, 16})})).model();
}

std::string fixed_batch() {
  Graph g;
  const std::string flat = g.node("Reshape", {g.input("x", {1, 1, 4, 4}), g.integers({1, 16})});
  return g.output("y", g.node("MatMul", {flat, g.weights({16, 3})})).model();
}

std::string attention() {
  Graph g;
  const std::string x = g.input("x", {"n", 16, 64});
  const auto project = [&] { return g.node("MatMul", {x, g.weights({64, 64})}); };
  const std::string keys = g.node("Transpose", {project()}, {{"perm", std::vector{0, 2, 1}}});
  const std::string scores = g.node("Softmax", {g.node("MatMul", {project(), keys})});
  return g.output("y", g.node("MatMul", {scores, project()})).model();
}

std::string convolutions(int depth) {
  Graph g;
  std::string x = g.input("x", {1, 3, "h", "w"});
  for (int i = 0; i < depth; ++i) x = g.node("Relu", {g.conv(x, i == 0 ? 3 : 8, 8, 1)});
  return g.output("y", x).model();
}

std::string heavy() {
  Graph g;
  return g.output("y", g.node("MatMul", {g.input("x", {"n", 1024}), g.weights({1024, 1024})}))
      .model();
}

std::string pairwise() {
  Graph g;
  const std::string x = g.input("x", {"n", 1});
  const std::string weights = g.node("Softmax", {g.node("MatMul", {x, g.node("Transpose", {x})})});
  return g.output("y", g.node("ReduceSum", {g.node("Sqrt", {weights}), g.integers({0})})).model();
}

std::string affine(int rank) {
  Graph g;
  std::vector<Axis> axes{"a", "b", "c", "d", "e"};
  axes.resize(rank);
  const auto scalar = [&](float value) { return g.constant(Tensor::of<float>({}, {value})); };
  const std::string doubled = g.node("Mul", {g.input("x", axes), scalar(2)});
  return g.output("y", g.node("Add", {doubled, scalar(1)})).model();
}

std::string embedding() {
  Graph g;
  const std::string ids = g.input("ids", {"n"}, kInt64);
  g.output("rows", g.node("Gather", {g.weights({10, 4}), ids}));
  return g.output("next", g.node("Add", {ids, g.integers({1})})).model();
}

std::string slice_to_input() {
  Graph g;
  const std::string data = g.constant(Tensor::of<float>({10}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}));
  return g.output("y", g.node("Slice", {data, g.integers({0}), g.input("end", {1}, kInt64)}))
      .model();
}

std::string nonzero() {
  Graph g;
  return g.output("y", g.node("NonZero", {g.input("x", {2, 3})})).model();
}

std::string suppression() {
  Graph g;
  const std::vector inputs{g.input("boxes", {1, 20, 4}), g.input("scores", {1, 2, 20}),
                           g.integers({5})};
  return g.output("y", g.node("NonMaxSuppression", inputs)).model();
}

std::string zeros_of_length() {
  Graph g;
  return g.output("y", g.node("ConstantOfShape", {g.input("length", {1}, kInt64)})).model();
}

std::string append_step() {
  Graph g;
  const std::vector parts{g.input("past", {1, 2, "p", 4}), g.input("step", {1, 2, 1, 4})};
  return g.output("y", g.node("Concat", parts, {{"axis", 2}})).model();
}

std::string scratch_path(const std::string& name) {
  return ::testing::TempDir() + "stoker_" + std::to_string(getpid()) + '_' + name;
}

HeavyCaffe::HeavyCaffe() {
  std::ofstream(prototxt) << R"(input: "x" input_shape { dim: [1, 1024, 1, 1] }
      layer { name: "mix" type: "Convolution" bottom: "x" top: "y"
              convolution_param { num_output: 1024 kernel_size: 1 bias_term: false } })";
  const Tensor weights = noise({1024, 1024});
  std::string file;
  {
    // The numbers are caffe.proto's fields.
    pbf_writer network(file);
    pbf_writer layer(network, 100);
    layer.add_string(1, "mix");
    pbf_writer(layer, 7).add_bytes(5, static_cast<const char*>(weights.data()), weights.bytes());
  }
  std::ofstream(caffemodel, std::ios::binary) << file;
}

HeavyCaffe::~HeavyCaffe() {
  std::remove(prototxt.c_str());
  std::remove(caffemodel.c_str());
}

std::span<const std::byte> bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

Model parse(const std::string& model) { return Model::parse(bytes_of(model)); }

Tensor noise(Shape shape, unsigned seed) {
  Tensor tensor(DataType::float32, std::move(shape));
  std::mt19937 bits(seed);
  for (float& value : tensor.values<float>()) value = static_cast<float>(bits() % 2001) / 1000 - 1;
  return tensor;
}

}  // namespace stoker::testing
