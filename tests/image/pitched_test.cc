// Pitched pictures against dense ones, which tests/python compares with OpenCV and Pillow.

#include <gmock/gmock.h>

#include <numeric>

#include "stoker/stoker.h"

namespace stoker {
namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

/// y = Identity(x) in ONNX's wire format, with x of float32 1x3x6x8.
Model identity() {
  const auto field = [](int number, const std::string& content) {
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} +
           content;
  };
  std::string shape;
  for (const char extent : {1, 3, 6, 8}) shape += field(1, {'\x08', extent});
  const std::string type = field(2, field(1, "\x08\x01" + field(2, shape)));
  const std::string graph = field(1, field(1, "x") + field(2, "y") + field(4, "Identity")) +
                            field(11, field(1, "x") + type) + field(12, field(1, "y") + type);
  const std::string model = "\x08\x09" + field(7, graph) + field(8, "\x10\x12");
  return Model::parse(std::as_bytes(std::span(model)));
}

std::vector<float> values_of(const NamedTensors& outputs) {
  const std::span<float> values = outputs[0].values<float>();
  return {values.begin(), values.end()};
}

class Pitched : public testing::TestWithParam<std::string> {};

TEST_P(Pitched, ARegionOfAFrameEqualsItsDenseCopy) {
  if (GetParam() == "cuda" && gpu_count() == 0) GTEST_SKIP() << "no GPU";
  constexpr int kRows = 40, kPitch = 157;
  std::vector<uint8_t> frame(kRows * kPitch);
  std::iota(frame.begin(), frame.end(), 0);

  for (const Resize resize : {Resize::bilinear, Resize::antialiased}) {
    ImageInput image{.pixels = PixelFormat::bgr, .fit = Fit::letterbox, .resize = resize};
    Context dense = build(with_image_input(identity(), image), {.device = "cpu"}).context();
    image.pitched = true;
    Context pitched = build(with_image_input(identity(), image), {.device = GetParam()}).context();
    Tensor on_device;
    pitched.copy(Tensor::of({kRows, kPitch}, frame), on_device, pitched.stream());
    pitched.wait(pitched.stream());

    for (const auto& [height, width] : {std::pair(1, 1), {37, 50}, {5, 31}}) {
      // The region ends with the frame, so there is no whole last row to read.
      const size_t start = frame.size() - (height - 1) * kPitch - width * 3;
      std::vector<uint8_t> copy;
      for (int y = 0; y < height; ++y) {
        std::copy_n(&frame[start + y * kPitch], width * 3, std::back_inserter(copy));
      }
      const auto expected = values_of(dense.run({{"x", Tensor::of({1, height, width, 3}, copy)}}));
      for (const uint8_t* base : {frame.data(), static_cast<uint8_t*>(on_device.data())}) {
        const auto inputs = pitched_image("x", base + start, height, width, kPitch, image.pixels);
        EXPECT_THAT(values_of(pitched.run(inputs)), Pointwise(FloatNear(1e-5), expected));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Image, Pitched, testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

TEST(Image, APitchMustHoldARow) {
  const std::vector<uint8_t> frame(100);
  EXPECT_THAT([&] { pitched_image("x", frame.data(), 2, 4, 11, PixelFormat::rgb); },
              ThrowsMessage<Error>(HasSubstr("11 bytes apart")));
}

}  // namespace
}  // namespace stoker
