// with_image_input: from pictures in memory to the tensor that a model was trained on.

#include "base/error.h"
#include "base/types.h"
#include "engine/image_sampling.h"
#include "engine/model_state.h"

namespace stoker {
namespace {

using ir::Dim;
using ir::Value;

struct PixelLayout {
  int64_t bytes, red, green, blue;
};

PixelLayout layout_of(PixelFormat pixels) {
  switch (pixels) {
    case PixelFormat::rgb: return {3, 0, 1, 2};
    case PixelFormat::bgr: return {3, 2, 1, 0};
    case PixelFormat::rgba: return {4, 0, 1, 2};
    case PixelFormat::bgra: return {4, 2, 1, 0};
    case PixelFormat::grey: return {1, 0, 0, 0};
  }
  fail("There is no pixel format {}.", static_cast<int>(pixels));
}

/// The input after a pitched one. It has no elements: its shape carries the row's length and pitch.
std::string rows_name(const std::string& name) { return name + ".rows"; }

bool has_channels_last(const TensorInfo& input, const ImageInput& image) {
  const auto holds_channels = [&](int axis) {
    return input.shape.size() == 4 && (input.shape[axis] == 1 || input.shape[axis] == 3);
  };
  if (holds_channels(1) && holds_channels(3) && !image.channels_last) {
    fail("Input '{}' is {}, which could be NCHW or NHWC. Say whether its channels come last.",
         input.name, to_string(input.shape));
  }
  const bool last = image.channels_last.value_or(holds_channels(3));
  if (!holds_channels(last ? 3 : 1)) {
    fail("Input '{}' is {}. To take pictures it needs 4 axes, with 1 or 3 channels.", input.name,
         to_string(input.shape));
  }
  return last;
}

void check_numbers(const ImageInput& image) {
  if (!(image.crop_fraction >= 0.01 && image.crop_fraction <= 1)) {
    fail("The crop fraction must be from 0.01 to 1, not {}.", image.crop_fraction);
  }
  if (std::ranges::count(image.deviation, 0.0) != 0) fail("An image's deviation can't be 0.");
}

Model with_size(const Model& model, int index, int height_axis, const ImageInput& image) {
  std::vector<TensorInfo> inputs = model.inputs();
  int64_t& height = inputs[index].shape[height_axis];
  int64_t& width = inputs[index].shape[height_axis + 1];
  if (image.height != kOpen) height = image.height;
  if (image.width != kOpen) width = image.width;
  if (height < 1 || width < 1) {
    fail("Input '{}' is {}. Give the height and width to resize pictures to.", inputs[index].name,
         to_string(inputs[index].shape));
  }
  return model.with_interface(inputs, model.outputs());
}

engine::Pictures declare_pictures(ir::Builder& builder, const std::string& name, const Dim& count,
                                  const ImageInput& image) {
  const auto at_most = [&](const Dim& a, const Dim& b, std::string_view reason) {
    builder.require(ir::Condition::Kind::at_most, a, b, reason);
  };
  engine::Pictures pictures{.pixel_bytes = layout_of(image.pixels).bytes};
  if (image.pitched) {
    // A region's last row may end before a whole pitch does, so the bytes aren't a rectangle.
    const Dim bytes = builder.symbol("image_bytes");
    const Dim row = builder.symbol("image_row_bytes");
    pictures.pitch = builder.symbol("image_pitch");
    pictures.bytes = builder.input(name, DataType::uint8, {count, bytes});
    builder.input(rows_name(name), DataType::uint8, {0, row, pictures.pitch});
    pictures.width = floor_div(row, pictures.pixel_bytes);
    pictures.height = floor_div(bytes - row, max(pictures.pitch, 1)) + 1;
    at_most(row, pictures.pitch, "a picture's pitch must hold a row");
  } else {
    pictures.height = builder.symbol("image_height");
    pictures.width = builder.symbol("image_width");
    pictures.pitch = pictures.width * pictures.pixel_bytes;
    const ir::Shape shape{count, pictures.height, pictures.width, pictures.pixel_bytes};
    pictures.bytes = reshape(builder.input(name, DataType::uint8, shape),
                             {count, pictures.height * pictures.pitch});
  }
  at_most(1, pictures.height, "a picture needs a row");
  at_most(1, pictures.width, "a picture needs a column");
  return pictures;
}

Value per_channel(Value like, const std::vector<double>& numbers, std::string_view what) {
  if (numbers.size() != 1 && like.dim(-1) != std::ssize(numbers)) {
    fail("The model has {} channels, but the image's {} has {} values.", like.dim(-1).value(), what,
         numbers.size());
  }
  std::vector<Value> parts;
  for (const double number : numbers) parts.push_back(unsqueeze(scalar_like(like, number), 0));
  return concat(parts, 0);
}

/// Float32 [N, height, width, channels], from 0 to 255.
Value channels_of(const engine::Pictures& pictures, const Shape& size, const ImageInput& image) {
  const auto [bytes, red, green, blue] = layout_of(image.pixels);
  std::vector<int64_t> offsets{red, green, blue};
  if (size[2] == 1 && bytes == 1) offsets = {0};
  if (size[2] == 3 && image.bgr) offsets = {blue, green, red};
  const Value x = engine::sample(pictures, offsets, size[0], size[1], image);
  if (x.dim(-1) == size[2]) return x;
  return reduce(ir::Combine::sum, x * per_channel(x, {0.299, 0.587, 0.114}, "luma"), {3});
}

Value prepare(ir::Builder& builder, const std::string& name, const ir::Type& wanted,
              bool channels_last, const ImageInput& image) {
  builder.begin_origin({name, "ImageInput"});
  Shape size = ir::evaluate(std::span(wanted.shape).subspan(1));
  if (!channels_last) std::ranges::rotate(size, size.begin() + 1);
  Value x = channels_of(declare_pictures(builder, name, wanted.shape[0], image), size, image);

  const bool is_real = is_float(wanted.element);
  x = x * image.scale.value_or(is_real ? 1.0 / 255 : 1.0);
  x = (x - per_channel(x, image.mean, "mean")) / per_channel(x, image.deviation, "deviation");
  x = cast(is_real ? x : map(ir::Function::round, {x}), wanted.element);
  return channels_last ? x : move_axis(x, 3, 1);
}

}  // namespace

Model with_image_input(const Model& model, const ImageInput& image) {
  check_numbers(image);
  if (model.inputs().empty()) fail("The model has no input to take pictures.");
  const int index = image.name.empty() ? 0 : engine::input_index(model.state().graph, image.name);
  const bool channels_last = has_channels_last(model.inputs()[index], image);
  const Model sized = with_size(model, index, channels_last ? 1 : 2, image);

  const ir::Graph& graph = sized.state().graph;
  ir::Builder builder(graph);
  std::vector<Value> inputs;
  for (const auto& [name, node] : graph.inputs) {
    const ir::Type& type = graph[node].type;
    inputs.push_back(inputs.size() == index ? prepare(builder, name, type, channels_last, image)
                                            : builder.input(name, type.element, type.shape));
  }
  const std::vector<Value> outputs = engine::replay(graph, inputs, builder);
  for (size_t i = 0; i < outputs.size(); ++i) builder.output(graph.outputs[i].name, outputs[i]);
  return engine::make_model(builder.finish());
}

NamedTensors pitched_image(const std::string& name, const void* data, int64_t height, int64_t width,
                           size_t pitch, PixelFormat pixels) {
  constexpr int64_t kLimit = int64_t{1} << 28;
  const int64_t pixel_bytes = layout_of(pixels).bytes;
  if (height < 1 || height > kLimit || width < 1 || pitch > kLimit || width > pitch / pixel_bytes) {
    fail("A picture can't have {} rows of {} pixels of {} bytes, {} bytes apart.", height, width,
         pixel_bytes, pitch);
  }
  const auto step = static_cast<int64_t>(pitch);
  const int64_t row = width * pixel_bytes;
  const int64_t bytes = (height - 1) * step + row;
  return {{name, Tensor(DataType::uint8, {1, bytes}, const_cast<void*>(data), bytes)},
          {rows_name(name), Tensor(DataType::uint8, {0, row, step})}};
}

}  // namespace stoker
