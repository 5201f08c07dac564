#include "cli/inputs.h"

#include <fmt/format.h>

#include "cli/common/errors.h"
#include "cli/image_files.h"
#include "cli/pictures.h"
#include "cli/terminal.h"

namespace stoker::cli {
namespace {

bool is_float(DataType type) { return type <= DataType::float64; }

bool same_integers(const Tensor& a, const Tensor& b) {
  const Tensor left = a.cast(DataType::int64);
  const Tensor right = b.cast(DataType::int64);
  return std::ranges::equal(left.values<int64_t>(), right.values<int64_t>());
}

}  // namespace

Inputs read_inputs(const Model& model, std::span<const std::string> flags) {
  Inputs inputs(model.inputs().size());
  for (const std::string& flag : flags) {
    const auto [index, path] = parse_assignment(model, flag);
    const TensorInfo& input = model.inputs()[index];
    if (inputs[index]) fail<UsageError>("Input '{}' is given twice.", input.name);
    inputs[index] = read_input(input, path);
  }
  return inputs;
}

Tensor read_input(const TensorInfo& input, const std::string& path) {
  const std::vector<std::string> pictures = picture_files(path);
  Tensor tensor = pictures.empty() ? read_tensor(path) : read_picture(pictures.front());
  if (tensor.type() == input.type) return tensor;
  Tensor converted = tensor.cast(input.type);
  if (is_float(tensor.type()) != is_float(input.type) ||
      (!is_float(input.type) && !same_integers(tensor, converted))) {
    fail("Input '{}' must be {}, but {} holds {}.", input.name, name_of(input.type), path,
         name_of(tensor.type()));
  }
  print_note(fmt::format("{} holds {}, which is converted to {}.", path, name_of(tensor.type()),
                         name_of(input.type)));
  return converted;
}

Profile covering(const Model& model, std::span<const Inputs> samples) {
  Profile profile;
  for (const Inputs& inputs : samples) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const Shape& shape = inputs[i].shape();
      ShapeRange& range =
          profile.emplace(model.inputs()[i].name, ShapeRange::exactly(shape)).first->second;
      for (size_t axis = 0; axis < std::min(shape.size(), range.opt.size()); ++axis) {
        range.min[axis] = std::min(range.min[axis], shape[axis]);
        range.max[axis] = std::max(range.max[axis], shape[axis]);
      }
    }
  }
  return profile;
}

NamedTensors with_names(const Model& model, const Inputs& inputs) {
  NamedTensors named;
  for (const Tensor& input : inputs) named.add(model.inputs()[named.size()].name, input);
  return named;
}

}  // namespace stoker::cli
