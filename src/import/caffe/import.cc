#include "import/caffe/import.h"

#include <algorithm>

#include "import/caffe/layer.h"
#include "import/capacity.h"
#include "import/foreign.h"
#include "import/unsupported.h"

namespace stoker::import {
namespace caffe {
namespace {

struct Input {
  std::string name;
  std::vector<int64_t> shape;
};

bool is_for_inference(const Message& layer) {
  const auto matches = [](const Message* rule) {
    return rule->choice("phase", {"TRAIN", "TEST"}, "TEST") == "TEST";
  };
  return std::ranges::none_of(layer.all("exclude"), matches) &&
         (!layer.has("include") || std::ranges::any_of(layer.all("include"), matches));
}

/// With one shape, all the names get it.
void add_inputs(const std::vector<std::string>& names, const std::vector<const Message*>& shapes,
                std::vector<Input>& inputs) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (shapes.size() != 1 && shapes.size() != names.size())
      fail("input '{}' has no shape", names[i]);
    inputs.push_back({names[i], shapes[i % shapes.size()]->integers("dim")});
  }
}

/// The parts of a prototxt that inference uses.
struct Net {
  std::vector<Input> inputs;
  std::vector<const Message*> layers;

  explicit Net(const Message& message) {
    const std::vector<std::string> names = message.texts("input");
    const std::vector<int64_t> dims = message.integers("input_dim");
    if (dims.empty()) add_inputs(names, message.all("input_shape"), inputs);
    for (size_t i = 0; !dims.empty() && i < names.size(); ++i) {
      if (dims.size() != 4 * names.size()) fail("each input needs four input_dim");
      inputs.push_back({names[i], {&dims[4 * i], &dims[4 * i] + 4}});
    }
    Unsupported unknown;
    for (const Message* layer : message.all(message.has("layer") ? "layer" : "layers")) {
      const std::string type = layer->text("type");
      if (!is_for_inference(*layer)) continue;
      if (type == "Input") {
        add_inputs(layer->texts("top"), (*layer)["input_param"].all("shape"), inputs);
      } else if (find_layer_type(type) != nullptr) {
        layers.push_back(layer);
      } else {
        unknown.add(type, layer->text("name", ""));
      }
    }
    unknown.refuse("layer");
    if (inputs.empty() || layers.empty())
      fail("it has no inputs or no layers; give a deploy prototxt");
  }
};

class Lowering {
 public:
  Lowering(const Net& net, const Weights& weights, bool opens_images) {
    for (const Input& input : net.inputs) add_input(input, net.inputs[0], opens_images);
    for (const Message* layer : net.layers) {
      const std::string name = layer->text("name", ""), type = layer->text("type");
      const std::vector<std::string> tops = layer->texts("top");
      builder_.begin_origin({name, type, tops.size() == 1 ? tops[0] : ""});
      try {
        add_layer(*layer,
                  weights.contains(name) ? weights.at(name) : std::span<const ir::Literal>());
      } catch (const Error& error) {
        fail("layer '{}' ({}): {}", name, type, error.what());
      }
    }
  }

  CaffeGraph finish() && {
    for (const std::string& name : written_) builder_.output(name, blobs_.at(name));
    result_.graph = builder_.finish();
    return std::move(result_);
  }

 private:
  void add_input(const Input& input, const Input& first, bool opens_images) {
    checked_count(input.shape);
    Shape shape = ir::to_shape(input.shape);
    if (!shape.empty() && !first.shape.empty() && input.shape[0] == first.shape[0]) {
      shape[0] = &input == &first ? builder_.symbol("batch") : blobs_.at(first.name).dim(0);
    }
    if (shape.size() == 4 && opens_images) {
      const std::string prefix = &input == &first ? "" : input.name + " ";
      shape[2] = builder_.symbol(prefix + "height");
      shape[3] = builder_.symbol(prefix + "width");
    }
    if (blobs_.contains(input.name)) fail("there are two inputs named '{}'", input.name);
    blobs_[input.name] = builder_.input(input.name, DataType::float32, shape);
    result_.stated_shapes.push_back(input.shape);
  }

  void add_layer(const Message& message, std::span<const ir::Literal> weights) {
    Layer layer{message, {}, weights};
    for (const std::string& name : message.texts("bottom")) {
      if (!blobs_.contains(name)) fail("no earlier layer writes its bottom '{}'", name);
      layer.bottoms.push_back(blobs_.at(name));
      std::erase(result_.results, name);
    }
    const Values tops = find_layer_type(message.text("type"))->lower(layer);
    const std::vector<std::string> names = message.texts("top");
    if (names.size() > tops.size())
      fail("it names {} tops but gives {}", names.size(), tops.size());
    for (size_t i = 0; i < names.size(); ++i) {
      check_capacity(tops[i].shape());
      if (blobs_.insert_or_assign(names[i], tops[i]).second) written_.push_back(names[i]);
      if (std::ranges::count(result_.results, names[i]) == 0) result_.results.push_back(names[i]);
    }
  }

  ir::Builder builder_;
  std::map<std::string, Value> blobs_;
  std::vector<std::string> written_;
  CaffeGraph result_;
};

Message parse(std::string_view prototxt) {
  try {
    if (prototxt.empty()) refuse_foreign(prototxt);
    return Message::parse(prototxt);
  } catch (const Error& error) {
    refuse_foreign(prototxt);
    fail("the file is not a Caffe prototxt: {}", error.what());
  }
}

}  // namespace
}  // namespace caffe

bool is_prototxt(std::string_view file) {
  // An ONNX file begins with a byte that is not text.
  const std::string_view head = file.substr(0, 1 << 16);
  return !head.starts_with('\x08') && head.find('\0') == std::string_view::npos &&
         head.find("layer") != std::string_view::npos && head.find("top") != std::string_view::npos;
}

CaffeGraph import_caffe(std::string_view prototxt, const caffe::Weights& weights) {
  const caffe::Message message = caffe::parse(prototxt);
  const caffe::Net net(message);
  try {
    return caffe::Lowering(net, weights, /*opens_images=*/true).finish();
  } catch (const Error&) {
    // Weights such as an InnerProduct's are for one size. Any other fault recurs, with plain
    // numbers.
    return caffe::Lowering(net, weights, /*opens_images=*/false).finish();
  }
}

}  // namespace stoker::import
