#include "cpu/kernels/tiling.h"

namespace stoker::cpu {
namespace {

// In elements.
constexpr int64_t kBlockWeights = 32768;
constexpr int64_t kBandInput = 65536;
constexpr int64_t kBandResult = 32768;
/// With fewer pixels in a band, fetching a block's weights takes longer than using them.
constexpr int64_t kLeastReuse = 200;
/// With this many pixels to itself, a thread does better to keep to them from step to step than to
/// read what others wrote.
constexpr int64_t kLeastShare = 48;
/// Fewer multiplications aren't worth a task.
constexpr int64_t kLeastProducts = 1 << 18;
/// The widest tile of any kernel.
constexpr int64_t kFeatureStep = 64;

int64_t pixels_of(const Geometry& g) { return g.images * g.volume(&Axis::output); }

Band band_of_images(Geometry geometry, const Range& images) {
  const int64_t inputs = geometry.volume(&Axis::input);
  const int64_t outputs = geometry.volume(&Axis::output);
  geometry.images = images.count;
  return {std::move(geometry),
          {images.begin * inputs, images.count * inputs},
          {images.begin * outputs, images.count * outputs}};
}

/// Some positions along one image's first axis.
Band band_of_lines(Geometry geometry, int64_t image, const Range& lines) {
  Axis& axis = geometry.axes.front();
  const Axis whole = axis;
  axis.input = axis.output = 1;
  const int64_t inputs = geometry.volume(&Axis::input);
  const int64_t outputs = geometry.volume(&Axis::output);
  const int64_t origin = whole.origin(lines.begin);
  const int64_t first = std::clamp<int64_t>(origin, 0, whole.input);
  axis.output = lines.count;
  axis.before = first - origin;
  axis.input = std::clamp<int64_t>(origin + axis.span(), first, whole.input) - first;
  geometry.images = 1;
  const Range input_pixels{(image * whole.input + first) * inputs, axis.input * inputs};
  return {std::move(geometry),
          input_pixels,
          {(image * whole.output + lines.begin) * outputs, lines.count * outputs}};
}

}  // namespace

Split feature_blocks(const Geometry& g) {
  const int64_t depth = std::max<int64_t>(g.depth(), 1);
  const bool is_small = depth * g.features <= 3 * kBlockWeights && 2 * pixels_of(g) >= g.features;
  if (g.groups > 1 || is_small) return {g.features, g.features};
  return {g.features,
          std::clamp<int64_t>(kBlockWeights / depth / kFeatureStep, 1, 4) * kFeatureStep};
}

Split share_blocks(const Geometry& g, const Split& blocks, const Team& team) {
  if (pixels_of(g) >= kLeastShare * team.size() ||
      g.depth() * g.features <= g.images * g.volume(&Axis::input) * g.channels) {
    return {blocks.count, blocks.count};
  }
  const int64_t products = pixels_of(g) * g.depth() * blocks[0].count;
  return team.split(blocks.count, {ceil_div(kLeastProducts, products), blocks.count});
}

Grain band_grain(const Geometry& g, const Split& blocks) {
  const int64_t input = std::max<int64_t>(g.channels * g.volume(&Axis::stride), 1);
  const int64_t fitting = std::min(kBandResult / blocks[0].count, kBandInput / input);
  return {ceil_div(kLeastProducts, std::max<int64_t>(g.depth(), 1) * g.features),
          std::max(fitting, blocks.count > 1 ? kLeastReuse : 1)};
}

std::vector<Band> cut_bands(const Geometry& g, const Grain& grain, const Split& shares,
                            const Team& team) {
  std::vector<Band> bands;
  const int64_t image = g.volume(&Axis::output);
  const bool few_images = g.images * shares.count < team.size() && image > grain.least;
  if (g.axes.empty() || (image <= grain.most && !few_images)) {
    const Split images = team.split(g.images, grain.per(image), shares.count);
    for (int64_t i = 0; i < images.count; ++i) bands.push_back(band_of_images(g, images[i]));
    return bands;
  }
  const int64_t height = g.axes.front().output;
  const Split lines = team.split(height, grain.per(image / height), g.images * shares.count);
  for (int64_t i = 0; i < g.images * lines.count; ++i) {
    bands.push_back(band_of_lines(g, i / lines.count, lines[i % lines.count]));
  }
  return bands;
}

}  // namespace stoker::cpu
