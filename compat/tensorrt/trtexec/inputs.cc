#include "compat/tensorrt/trtexec/inputs.h"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "cli/common/errors.h"
#include "cli/common/made_up.h"
#include "compat/tensorrt/src/bindings.h"
#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/trtexec/log.h"

namespace stoker::trtexec {
namespace {

using cli::fail;

/// By input, the values of the items that name it. An exact name overrides a pattern.
std::vector<std::vector<std::string>> items_by_input(const Model& model, std::string_view list) {
  const std::vector<TensorInfo>& inputs = model.inputs();
  std::vector<std::vector<std::string>> exact(inputs.size());
  std::vector<std::vector<std::string>> by_pattern(inputs.size());
  for (const auto& [pattern, value] : parse_items(list)) {
    std::vector<std::string_view> others;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (matches(pattern, inputs[i].name)) {
        (pattern == inputs[i].name ? exact : by_pattern)[i].push_back(value);
      } else {
        others.push_back(inputs[i].name);
      }
    }
    if (others.size() == inputs.size()) {
      fail("The model has no input '{}'. It has: '{}'.", pattern, fmt::join(others, "', '"));
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (exact[i].empty()) exact[i] = by_pattern[i];
  }
  return exact;
}

/// By input: nothing, one shape, or min, opt and max.
std::vector<std::vector<Shape>> parse_shapes(const Model& model, std::string_view list) {
  std::vector<std::vector<Shape>> shapes;
  for (const std::vector<std::string>& texts : items_by_input(model, list)) {
    if (texts.size() == 2 || texts.size() > 3) {
      fail("Input '{}' has {} shapes. Give one, or min, opt and max.",
           model.inputs()[shapes.size()].name, texts.size());
    }
    shapes.emplace_back();
    for (const std::string& text : texts)
      shapes.back().push_back(text.empty() ? Shape() : cli::parse_shape(text));
  }
  return shapes;
}

/// For a small vector of integers, such as a Reshape's, trtexec's numbers are the elements.
bool gives_values(const TensorInfo& input, const Shape& numbers) {
  const bool is_integer = input.type == DataType::int32 || input.type == DataType::int64;
  const bool is_vector = input.shape == Shape{std::ssize(numbers)};
  return is_integer && (is_vector || (input.shape.empty() && numbers.size() == 1));
}

/// Takes a missing member from its nearest neighbour.
ShapeRange complete_range(const TensorInfo& input, std::vector<Shape> min, std::vector<Shape> opt,
                          std::vector<Shape> max) {
  if (min.empty() || opt.empty() || max.empty()) {
    warn("Input '{}' lacks a min, opt or max shape, which is taken from the others.", input.name);
  }
  if (opt.empty()) opt = max.empty() ? min : max;
  return {(min.empty() ? opt : min)[0], opt[0], (max.empty() ? opt : max)[0]};
}

Profile parse_profile(const Model& model, Flags::ShapeFlags lists, std::string_view run_shapes) {
  const auto min = parse_shapes(model, lists["minShapes"]);
  const auto opt = parse_shapes(model, lists["optShapes"]);
  const auto max = parse_shapes(model, lists["maxShapes"]);
  const auto run = parse_shapes(model, run_shapes);
  Profile profile;
  for (size_t i = 0; i < run.size(); ++i) {
    const TensorInfo& input = model.inputs()[i];
    ShapeRange range;
    if (!min[i].empty() || !opt[i].empty() || !max[i].empty()) {
      range = complete_range(input, min[i], opt[i], max[i]);
    } else if (!run[i].empty()) {
      range = {run[i].front(), run[i][run[i].size() / 2], run[i].back()};
    } else {
      continue;
    }
    if (!gives_values(input, range.opt)) profile[input.name] = range;
  }
  return profile;
}

/// With no shapes given, open axes are 1, or up to `rows` for a batch.
Profile default_profile(const Model& model, int64_t rows) {
  Profile profile;
  for (const TensorInfo& input : model.inputs()) {
    if (!tensorrt::is_open(input.shape)) continue;
    Shape shape = input.shape;
    std::ranges::replace(shape, kOpen, 1);
    ShapeRange& range = profile[input.name] = ShapeRange::exactly(shape);
    if (input.shape[0] == kOpen) range.opt[0] = range.max[0] = rows;
    warn("Input '{}' has open axes and no shape, so it is {}.", input.name, to_string(range.opt));
  }
  return profile;
}

void apply_formats(std::string_view flag, const std::string& list, std::vector<TensorInfo>& ports) {
  using enum DataType;
  static const std::map<std::string_view, DataType> types{
      {"fp32", float32}, {"fp16", float16}, {"bf16", bfloat16}, {"int32", int32},
      {"int64", int64},  {"int8", int8},    {"uint8", uint8},   {"bool", boolean}};
  if (list.empty()) return;
  const std::vector<std::string_view> items = cli::split(list, ",");
  if (items.size() != 1 && items.size() != ports.size()) {
    fail("--{} has {} items. Give 1 or {}.", flag, items.size(), ports.size());
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    const std::vector<std::string_view> parts = cli::split(items[i % items.size()], ":");
    if (std::ranges::count(cli::split(parts.back(), "+"), "chw") == 0) {
      fail("--{}: Stoker's only layout is chw, not '{}'.", flag, parts.back());
    }
    if (parts.size() == 1) continue;
    if (!types.contains(parts[0])) fail("--{}: '{}' is not a type.", flag, parts[0]);
    if (types.at(parts[0]) == int8 && ports[i].type <= float64) {
      fail("--{}: '{}' can't be int8, since Stoker has no scale for it.", flag, ports[i].name);
    }
    ports[i].type = types.at(parts[0]);
  }
}

/// Raw bytes of the input's type. A file of double the size holds the next wider type, as NumPy's
/// defaults do, and one of half the size holds int32 for int64, as before TensorRT 10.
Tensor read_raw(const TensorInfo& input, const Shape& shape, const std::string& path) {
  using enum DataType;
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) fail("Can't read {}: {}.", path, error.message());
  Tensor tensor(input.type, shape);
  const size_t needed = tensor.bytes();
  for (const auto& [type, other] :
       {std::pair(float16, float32), {float32, float64}, {int32, int64}, {int64, int32}}) {
    if (size == needed || input.type != type || size != tensor.count() * size_of(other)) continue;
    warn("By its size {} holds {}, which is converted to {}.", path, name_of(other), name_of(type));
    tensor = Tensor(other, shape);
  }
  if (size != tensor.bytes()) {
    fail("{} has {} bytes, but input '{}' ({} {}) needs {}.", path, size, input.name,
         name_of(input.type), to_string(shape), needed);
  }
  std::ifstream file(path, std::ios::binary);
  if (!file.read(static_cast<char*>(tensor.data()), size)) fail("Can't read {}.", path);
  return tensor.cast(input.type);
}

/// The numbers of --shapes, or else of the profile's --optShapes, for each input.
std::vector<std::vector<Shape>> numbers_to_run(const Model& model, const Flags& flags,
                                               size_t profile) {
  std::vector<std::vector<Shape>> numbers = parse_shapes(model, flags.text("shapes"));
  if (profile >= flags.profiles().size()) return numbers;
  const auto opt = parse_shapes(model, Flags::ShapeFlags(flags.profiles()[profile])["optShapes"]);
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (numbers[i].empty() && !opt[i].empty() && gives_values(model.inputs()[i], opt[i][0]))
      numbers[i] = opt[i];
  }
  return numbers;
}

}  // namespace

Model with_formats(const Model& model, const Flags& flags) {
  std::vector<TensorInfo> inputs = model.inputs();
  std::vector<TensorInfo> outputs = model.outputs();
  apply_formats("inputIOFormats", flags.text("inputIOFormats"), inputs);
  apply_formats("outputIOFormats", flags.text("outputIOFormats"), outputs);
  const bool is_same = inputs == model.inputs() && outputs == model.outputs();
  return is_same ? model : model.with_interface(inputs, outputs);
}

void choose_profiles(const Model& model, const Flags& flags, BuildOptions& options) {
  for (const Flags::ShapeFlags& lists : flags.profiles()) {
    options.profiles.push_back(parse_profile(model, lists, flags.text("shapes")));
  }
  if (options.profiles.empty())
    options.profiles.push_back(parse_profile(model, {}, flags.text("shapes")));
  if (options.profiles.size() > 1 || !options.profiles[0].empty()) return;

  const int64_t rows =
      std::max(flags.number<int64_t>("batch", 1, 1), flags.number<int64_t>("maxBatch", 1, 1));
  if (rows > 1) tensorrt::apply_max_batch(model, rows, options);
  options.profiles = {default_profile(model, rows)};
}

std::vector<Tensor> make_inputs(const Engine& engine, const Flags& flags) {
  const std::vector<TensorInfo>& inputs = engine.inputs();
  const tensorrt::Bindings bindings(engine, /*predates_version_10=*/false);
  const size_t profile = tensorrt::checked(flags.number<int64_t>("useProfile", 0, 0),
                                           bindings.profile_count(), "profile");
  const auto numbers = numbers_to_run(engine.model(), flags, profile);
  std::vector<std::optional<Shape>> known(inputs.size());
  std::vector<Tensor> tensors(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& opt = bindings.range(profile, i).opt;
    if (!tensorrt::is_open(opt)) known[i] = opt;
    if (!numbers[i].empty()) {
      const Shape& given = numbers[i][numbers[i].size() / 2];
      if (gives_values(inputs[i], given)) {
        tensors[i] = Tensor::of(inputs[i].shape, given).cast(inputs[i].type);
        continue;
      }
      known[i] = given;
    }
    // One shape says all, and otherwise --batch picks the rows within the range.
    if (numbers[i].size() != 1 && known[i] && !known[i]->empty()) {
      known[i]->front() = flags.number<int64_t>("batch", known[i]->front(), 1);
    }
  }

  const std::vector<Shape> shapes = cli::complete_shapes(engine, known);
  const auto files = items_by_input(engine.model(), flags.text("loadInputs"));
  for (size_t i = 0; i < inputs.size(); ++i) bindings.check_range(profile, i, shapes[i]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!files[i].empty()) tensors[i] = read_raw(inputs[i], shapes[i], files[i].back());
    if (!tensors[i]) tensors[i] = cli::random_input(inputs[i], shapes[i]);
    info("Input binding for {} with dimensions {} is created.", inputs[i].name,
         to_string(shapes[i]));
  }
  return tensors;
}

}  // namespace stoker::trtexec
