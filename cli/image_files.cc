#include "cli/image_files.h"

#include <png.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

// These need FILE declared first.
#include <jerror.h>
#include <jpeglib.h>

#include "cli/common/errors.h"

namespace stoker::cli {
namespace {

constexpr int64_t kMostPixels = 250'000'000;

template <class T>
using Releasing = std::unique_ptr<T, void (*)(T*)>;

Tensor blank_picture(int64_t height, int64_t width) {
  if (height * width > kMostPixels) {
    fail("it has {}x{} pixels, and the limit is {} million", width, height, kMostPixels / 1000000);
  }
  return Tensor(DataType::uint8, {1, height, width, 3});
}

std::vector<uint8_t*> rows_of(const Tensor& picture) {
  std::vector<uint8_t*> rows(picture.shape()[1]);
  uint8_t* const first = picture.values<uint8_t>().data();
  for (size_t y = 0; y < rows.size(); ++y) rows[y] = first + y * picture.shape()[2] * 3;
  return rows;
}

Tensor decode_png(FILE* file) {
  struct Reader {
    png_structp png = png_create_read_struct(
        PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* why) { fail("{}", why); },
        [](png_structp, const char* /*warning*/) {});
    png_infop info = png_create_info_struct(png);
    ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
  } reader;
  const auto& [png, info] = reader;
  png_init_io(png, file);
  png_read_info(png, info);
  Tensor picture = blank_picture(png_get_image_height(png, info), png_get_image_width(png, info));
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  png_read_image(png, rows_of(picture).data());
  return picture;
}

/// From 1 to 8 in a sound Exif block, and otherwise 1, which is upright.
int exif_orientation(std::span<const uint8_t> block) {
  constexpr size_t kTiffStart = 6, kEntryBytes = 12, kOrientationTag = 0x112;
  if (block.size() < kTiffStart + 8 || std::memcmp(block.data(), "Exif", 4) != 0) return 1;
  const std::span tiff = block.subspan(kTiffStart);
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | tiff[at + (tiff[0] == 'M' ? i : bytes - 1 - i)];
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

Tensor upright(const Tensor& stored, int orientation) {
  if (orientation == 1) return stored;
  const int64_t height = stored.shape()[1], width = stored.shape()[2];
  const bool transposed = orientation >= 5;
  const auto is_among = [&](std::initializer_list<int> codes) {
    return std::ranges::count(codes, orientation) != 0;
  };
  const bool from_right = is_among({2, 3, 7, 8}), from_bottom = is_among({3, 4, 6, 7});
  Tensor turned = transposed ? blank_picture(width, height) : blank_picture(height, width);
  const std::vector<uint8_t*> from = rows_of(stored), to = rows_of(turned);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint8_t* pixel =
          from[from_bottom ? height - 1 - y : y] + 3 * (from_right ? width - 1 - x : x);
      std::copy_n(pixel, 3, transposed ? to[x] + 3 * y : to[y] + 3 * x);
    }
  }
  return turned;
}

Tensor decode_jpeg(FILE* file) {
  jpeg_error_mgr errors;
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = [](j_common_ptr state) {
    char why[JMSG_LENGTH_MAX];
    state->err->format_message(state, why);
    fail("{}", why);
  };
  // The library only warns of missing pixels, and paints them grey.
  errors.emit_message = [](j_common_ptr state, int /*level*/) {
    const int code = state->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) state->err->error_exit(state);
  };
  jpeg_create_decompress(&jpeg);
  const Releasing<jpeg_decompress_struct> release(&jpeg, jpeg_destroy_decompress);
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  const Tensor picture = blank_picture(jpeg.image_height, jpeg.image_width);
  int orientation = 1;
  for (auto* marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    orientation = std::max(orientation, exif_orientation({marker->data, marker->data_length}));
  }
  jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  for (uint8_t* row : rows_of(picture)) jpeg_read_scanlines(&jpeg, &row, 1);
  return upright(picture, orientation);
}

}  // namespace

Tensor read_picture(const std::string& path) try {
  const Releasing<FILE> file(std::fopen(path.c_str(), "rb"), [](FILE* open) { std::fclose(open); });
  if (!file) fail("{}", std::strerror(errno));
  const int first = std::ungetc(std::fgetc(file.get()), file.get());
  if (first != 0x89 && first != 0xff) fail("it is neither PNG nor JPEG");
  return first == 0x89 ? decode_png(file.get()) : decode_jpeg(file.get());
} catch (const Error& error) {
  fail("Can't read the picture {}: {}.", path, error.what());
}

}  // namespace stoker::cli
