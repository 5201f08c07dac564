#include "cli/common/made_up.h"

#include <cctype>
#include <random>

namespace stoker::cli {
namespace {

bool is_mask(const TensorInfo& input) {
  std::string name = input.name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return input.type == DataType::boolean || name.find("mask") != std::string::npos;
}

}  // namespace

std::vector<Shape> complete_shapes(const Engine& engine,
                                   std::span<const std::optional<Shape>> known) {
  const std::vector<TensorInfo>& inputs = engine.model().inputs();
  std::map<std::string, int64_t> extents;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!known[i] || known[i]->size() != inputs[i].shape.size()) continue;
    for (size_t axis = 0; axis < known[i]->size(); ++axis) {
      if (inputs[i].shape[axis] == kOpen) extents.emplace(inputs[i].axes[axis], (*known[i])[axis]);
    }
  }
  std::vector<Shape> shapes = engine.typical_shapes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const auto found = extents.find(inputs[i].axes[axis]);
      if (found != extents.end()) shapes[i][axis] = found->second;
    }
    if (known[i]) shapes[i] = *known[i];
  }
  return shapes;
}

Tensor random_input(const TensorInfo& input, const Shape& shape) {
  using enum DataType;
  std::mt19937 bits(std::hash<std::string>()(input.name));
  std::normal_distribution<float> normal;
  const Tensor tensor(float32, shape);
  const std::span<float> values = tensor.values<float>();
  if (is_mask(input)) {
    std::ranges::fill(values, 1);
  } else if (input.type <= float64) {
    std::ranges::generate(values, [&] { return normal(bits); });
  } else {
    const unsigned limit = input.type == uint8 ? 256 : input.type == int8 ? 128 : 2;
    std::ranges::generate(values, [&] { return static_cast<float>(bits() % limit); });
  }
  return tensor.cast(input.type);
}

}  // namespace stoker::cli
