#pragma once

#include <optional>

#include "stoker/model.h"

namespace stoker {

/// The bytes of a pixel, in order. Alpha is ignored.
enum class PixelFormat : uint8_t { rgb, bgr, rgba, bgra, grey };

/// How a picture takes the model's size when their proportions differ: by distortion, by covering
/// it and keeping the centre, or by fitting inside it between two bars.
enum class Fit : uint8_t { stretch, crop, letterbox };

/// OpenCV's INTER_LINEAR, or the antialiased bilinear filter of torchvision and Pillow.
enum class Resize : uint8_t { bilinear, antialiased };

/// How 8-bit pictures of any size become one of a model's inputs.
struct ImageInput {
  /// Empty is the first input.
  std::string name;
  PixelFormat pixels = PixelFormat::rgb;
  /// Pictures come from `pitched_image`, instead of as a uint8 tensor N x height x width x bytes.
  bool pitched = false;

  Fit fit = Fit::stretch;
  Resize resize = Resize::bilinear;
  /// For `crop`, the part of the covering size that is kept: 0.875 resizes to 256 and keeps 224.
  double crop_fraction = 1;
  /// For `letterbox`, the bars' pixel value.
  double fill = 114;

  /// The size that the model is to see, where it leaves that open.
  int64_t height = kOpen, width = kOpen;
  /// Whether the model takes NHWC rather than NCHW, where its shape doesn't tell.
  std::optional<bool> channels_last;
  /// Whether the model wants blue first.
  bool bgr = false;

  /// The model gets (pixel * scale - mean) / deviation. The scale is 1 / 255 unless given, or 1 for
  /// an integer input. The lists have one value, or one for each channel in the model's order.
  std::optional<double> scale;
  std::vector<double> mean{0}, deviation{1};
};

/// The model behind the nodes that prepare a picture, which compile and run like any others.
STOKER_API Model with_image_input(const Model& model, const ImageInput& image);

/// The tensors that give a `pitched` input one picture, in host or device memory, whose rows begin
/// `pitch` bytes apart. They are the input `name` and the one after it. Nothing is copied.
STOKER_API NamedTensors pitched_image(const std::string& name, const void* data, int64_t height,
                                      int64_t width, size_t pitch, PixelFormat pixels);

}  // namespace stoker
