#include "compat/tensorrt/src/bindings.h"

#include <fmt/format.h>

#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/src/reporter.h"

namespace stoker::tensorrt {

bool is_open(const Shape& shape) { return std::ranges::count(shape, kOpen) != 0; }

Bindings::Bindings(Engine engine, bool predates_version_10)
    : engine_(std::move(engine)),
      predates_version_10_(predates_version_10),
      full_batch_(engine_.metadata().contains(kFullBatch)),
      implicit_batch_(engine_.metadata().contains(kImplicitBatch)),
      tensors_(engine_.inputs()),
      generation_(predates_version_10 ? Generation::by_binding : Generation::unknown) {
  std::ranges::copy(engine_.outputs(), std::back_inserter(tensors_));
  for (size_t i = 0; i < tensors_.size(); ++i) indices_.emplace(tensors_[i].name, i);

  std::vector<Profile> profiles = engine_.profiles();
  if (profiles.empty()) profiles.emplace_back();
  for (const Profile& profile : profiles) {
    const std::string suffix = ranges_.empty() ? "" : fmt::format(" [profile {}]", ranges_.size());
    for (const TensorInfo& tensor : tensors_) binding_names_.push_back(tensor.name + suffix);
    std::vector<ShapeRange>& ranges = ranges_.emplace_back();
    for (const TensorInfo& input : engine_.inputs()) ranges.push_back(make_range(profile, input));
  }
}

ShapeRange Bindings::make_range(const Profile& profile, const TensorInfo& input) const {
  if (profile.contains(input.name)) return profile.at(input.name);
  ShapeRange range = ShapeRange::exactly(input.shape);
  if ((full_batch_ || engine_.max_batch() > 1) && !input.shape.empty() && input.shape[0] == kOpen) {
    range.min[0] = 1;
    range.opt[0] = range.max[0] = engine_.max_batch();
  }
  return range;
}

std::optional<size_t> Bindings::find(std::string_view name) const {
  const auto found = indices_.find(name);
  return found == indices_.end() ? std::nullopt : std::optional(found->second);
}

size_t Bindings::index_of(const char* name) const {
  if (const std::optional<size_t> index = find(checked(name))) return *index;
  fail("There is no tensor '{}'. There are: '{}'.", name,
       fmt::join(std::span(binding_names_).first(tensor_count()), "', '"));
}

size_t Bindings::index_of(int32_t binding) const {
  return checked(binding, binding_names_.size(), "binding") % tensor_count();
}

void Bindings::require_input(size_t index) const {
  if (index >= input_count()) fail("'{}' is an output, not an input.", tensor(index).name);
}

std::vector<Shape> Bindings::initial_shapes(size_t profile) const {
  std::vector<Shape> shapes;
  for (const ShapeRange& range : ranges_[profile]) {
    Shape& shape = shapes.emplace_back(range.max);
    for (size_t axis = full_batch_ ? 1 : 0; axis < shape.size(); ++axis) {
      if (range.min[axis] != range.max[axis]) shape[axis] = kOpen;
    }
  }
  return shapes;
}

std::vector<Shape> Bindings::all_shapes(std::vector<Shape> inputs) const {
  if (std::ranges::any_of(inputs, is_open)) {
    for (const TensorInfo& output : engine_.outputs()) inputs.push_back(output.shape);
  } else {
    std::ranges::move(engine_.output_shapes(inputs), std::back_inserter(inputs));
  }
  return inputs;
}

int64_t Bindings::largest_bytes(size_t index, size_t profile, std::vector<Shape> inputs,
                                int64_t rows, bool narrow) const {
  const std::vector<Shape> typical = engine_.typical_shapes();
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs[i].size(); ++axis) {
      int64_t& extent = inputs[i][axis];
      if (extent == kOpen) extent = range(profile, i).max[axis];
      if (extent == kOpen) extent = axis == 0 && rows > 0 ? rows : typical[i][axis];
    }
  }
  if (index < inputs.size()) return byte_count(index, inputs[index], narrow);
  return byte_count(index, engine_.output_bounds(inputs)[index - inputs.size()], narrow);
}

int64_t Bindings::byte_count(size_t index, const Shape& shape, bool narrow) const {
  if (is_open(shape)) {
    fail("The data decides the size of '{}', with no known bound. Give it an IOutputAllocator.",
         tensor(index).name);
  }
  const DataType type = presented(tensor(index).type, narrow);
  return static_cast<int64_t>(Tensor(type, shape, nullptr, SIZE_MAX).bytes());
}

Dims64 Bindings::present(const Shape& shape) const {
  return to_dims(std::span(shape).subspan(implicit_batch_ && !shape.empty() ? 1 : 0));
}

Shape Bindings::accept(size_t profile, size_t input, const Dims64& dims) const {
  require_input(input);
  Shape shape = to_shape(dims);
  if (const Shape& max = range(profile, input).max; implicit_batch_ && !max.empty()) {
    shape.insert(shape.begin(), max[0]);
  }
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    fail("Input '{}' can't be {}: give every axis an extent.", tensor(input).name,
         to_string(shape));
  }
  check_range(profile, input, shape);
  return shape;
}

void Bindings::check_range(size_t profile, size_t input, const Shape& shape) const {
  const auto& [min, opt, max] = range(profile, input);
  const auto refuse = [&](const std::string& reason) {
    fail("Input '{}' can't be {}: {}.", tensor(input).name, to_string(shape), reason);
  };
  if (shape.size() != max.size()) refuse(fmt::format("it has {} axes", max.size()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (max[axis] == kOpen || shape[axis] == max[axis]) continue;
    if (min[axis] == max[axis]) {
      const bool by_model = engine_.model().inputs()[input].shape[axis] == max[axis];
      refuse(fmt::format("{} fixes axis {} at {}",
                         by_model ? "the model" : fmt::format("profile {}", profile), axis,
                         max[axis]));
    }
    if (shape[axis] > max[axis]) {
      refuse(fmt::format("the maximum of profile {} is {}", profile, to_string(max)));
    }
  }
}

void Bindings::note(Generation generation) const {
  // One call by binding settles it, since version 10 has none and version 8.5 has both.
  Generation known = generation_.load();
  while (known != generation && known != Generation::by_binding &&
         !generation_.compare_exchange_weak(known, generation)) {
  }
}

}  // namespace stoker::tensorrt
