#include <algorithm>
#include <cmath>

#include "import/caffe/layer.h"
#include "import/indexing.h"
#include "import/selection.h"

namespace stoker::import::caffe {
namespace {

Value numbers(Value like, const std::vector<double>& values) {
  return constant(like.builder(),
                  ir::Literal::from_floats(DataType::float32, {std::ssize(values)}, values));
}

/// The width and height, in pixels, of each box around a cell.
std::vector<double> prior_sizes(const Message& p) {
  std::vector<double> ratios{1};
  for (const double ratio : p.reals("aspect_ratio")) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(ratio - known) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (p.flag("flip", true)) ratios.push_back(1 / ratio);
  }
  const std::vector<double> least = p.reals("min_size"), most = p.reals("max_size");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    fail("it needs a min_size, and a max_size for each or for none");
  }
  std::vector<double> sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    sizes.insert(sizes.end(), 2, least[i]);
    if (!most.empty()) sizes.insert(sizes.end(), 2, std::sqrt(least[i] * most[i]));
    for (const double ratio : std::span(ratios).subspan(1)) {
      sizes.insert(sizes.end(), {least[i] * std::sqrt(ratio), least[i] / std::sqrt(ratio)});
    }
  }
  return sizes;
}

Values prior_box(const Layer& l) {
  const Message& p = l.message["prior_box_param"];
  const Value cells = l.bottom(0, 4), image = l.bottom(1, 4);
  const Value sizes = reshape_inferring(numbers(cells, prior_sizes(p)), {-1, 2});
  const Shape grid{cells.dim(2), cells.dim(3), sizes.dim(0)};
  Values centers, spans;
  for (const int axis : {3, 2}) {
    const std::string suffix = axis == 3 ? "_w" : "_h";
    const int64_t stated = p.integer("img" + suffix, p.integer("img_size", 0));
    const Value pixels =
        as_float(dim_value(cells.builder(), stated > 0 ? stated : image.dim(axis)));
    const double given = p.real("step" + suffix, p.real("step", 0));
    const Value step = given > 0 ? scalar_like(pixels, given) : pixels / cells.dim(axis);
    const Value place = as_float(along(iota(cells.builder(), cells.dim(axis)), axis - 2, 3));
    centers.push_back(broadcast((place + p.real("offset", 0.5)) * step / pixels, grid));
    spans.push_back(pick(sizes, 1, 3 - axis) / pixels);
  }
  Value boxes = box_from_center(stack(centers, 3), stack(spans, 1));
  if (p.flag("clip")) boxes = clamp(boxes, 0.0, 1.0);
  const Value variances =
      numbers(cells, p.has("variance") ? p.reals("variance") : std::vector{0.1});
  return {reshape(stack({boxes, broadcast(variances, boxes.shape())}, 0), {1, 2, count_of(boxes)})};
}

/// The predicted boxes as corners [B, classes or 1, priors, 4].
Value decoded_boxes(const Layer& l, const Message& p, const Dim& classes) {
  const Value both = pick(l.bottom(2, 3), 0, 0);
  const Value priors = reshape_inferring(pick(both, 0, 0), {-1, 4});
  const Shape shape{l.x().dim(0), priors.dim(0), p.flag("share_location", true) ? 1 : classes, 4};
  Value moves = move_axis(reshape(l.bottom(0, 1), shape), 2, 1);
  if (!p.flag("variance_encoded_in_target"))
    moves = moves * reshape(pick(both, 0, 1), priors.shape());

  const std::string_view code =
      p.choice("code_type", {"CORNER", "CENTER_SIZE", "CORNER_SIZE"}, "CORNER", 1);
  const Values corner = split(priors, 1, {2, 2}), move = split(moves, 3, {2, 2});
  const Value size = corner[1] - corner[0];
  if (code == "CORNER") return priors + moves;
  if (code == "CORNER_SIZE") return priors + moves * join({size, size}, 1);
  return box_from_center((corner[0] + corner[1]) * 0.5 + move[0] * size,
                         apply(Function::exp, move[1]) * size);
}

/// As in TensorRT, each image gets keep_top_k rows, best first, and a second top counts them. A row
/// is image, label, score and box, and an unused one has the label -1.
Values detection_output(const Layer& l) {
  const Message& p = l.message["detection_output_param"];
  const Message& nms = p["nms_param"];
  if (nms.real("eta", 1) != 1) fail("an adaptive threshold, eta, is not supported");
  const Dim classes = p.integer("num_classes"), images = l.bottom(0, 1).dim(0);
  Value boxes = decoded_boxes(l, p, classes);
  if (p.flag("clip")) boxes = clamp(boxes, 0.0, 1.0);
  Value scores = swap_last(reshape(l.bottom(1), {images, boxes.dim(2), classes}));
  if (const int64_t most = nms.integer("top_k", -1); most >= 0) {
    const Value best = top_indices(scores, 2, ir::min(most, scores.dim(2)), true);
    const Value row = minimum(coordinate(best, 1), boxes.dim(1) - 1);
    boxes = gather(merge(boxes, 0, 3),
                   flat_index({coordinate(best, 0), row, best}, extents(boxes, 0, 3)), 0);
    scores = take_along(scores, best, 2);
  }
  const Value labels = broadcast(coordinate(scores, 1), scores.shape());
  const Value counts = (scores > p.real("confidence_threshold", -kInfinity)) &
                       logical_not(equal(labels, Dim(p.integer("background_label_id", 0))));
  if (p.integer("keep_top_k", -1) < 1)
    fail("it needs a keep_top_k, which is the size of its output");
  const Detections found = best_detections(where(counts, scores, NAN), boxes, labels,
                                           nms.real("nms_threshold", 0.3), p.integer("keep_top_k"));
  const Value image = broadcast(coordinate(found.scores, 0), found.scores.shape());
  const Value head = stack(
      {as_float(image), as_float(where(found.is_found, found.classes, -1.0)), found.scores}, 2);
  return {unsqueeze(join({head, found.boxes}, 2), 1),
          reshape(sum(cast(found.is_found, DataType::int32), {1}), {images, 1, 1, 1})};
}

constexpr LayerType kTypes[] = {
    {"DetectionOutput", detection_output},
    {"PriorBox", prior_box},
};

}  // namespace

constexpr std::span<const LayerType> kSsdLayers = kTypes;

}  // namespace stoker::import::caffe
