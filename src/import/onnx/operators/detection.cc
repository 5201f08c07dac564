#include <cmath>

#include "import/indexing.h"
#include "import/onnx/operators.h"
#include "import/selection.h"

namespace stoker::import::onnx {
namespace {

Value non_max_suppression(const Node& n) {
  const Value given = n.ranked(0, 3);
  const Values halves = split(given, 2, {2, 2});
  const Value boxes =
      n.flag("center_point_box") ? box_from_center(halves[0], halves[1]) : box_from_corners(given);
  Value scores = n.ranked(1, 3);
  if (n.optional(4)) scores = where(scores > only_element(n[4]), scores, NAN);
  const Dim most = n.optional(2) ? extent_of(clamp(n[2], 0.0, scores.dim(2))) : 0;
  const Value threshold = n.optional(3) ? only_element(n[3]) : scalar_like(scores, 0);

  const Value kept = suppress(scores, unsqueeze(boxes, 1), threshold, most);
  const Value positions = true_indices(flatten(kept >= 0.0));
  Values columns = coordinates_of(positions, kept.shape());
  columns.back() = gather(flatten(kept), positions, 0);
  return stack(columns, 1);
}

/// EfficientNMS's boxes as corners [B, classes or 1, N, 4].
Value decoded_boxes(const Node& n) {
  const Value given = n[0].rank() == 3 ? unsqueeze(n[0], 1) : move_axis(n.ranked(0, 4), 2, 1);
  const Value anchors = n.optional(2) ? unsqueeze(n.ranked(2, 3), 1) : Value();
  if (!n.flag("box_coding"))
    return anchors ? box_from_corners(given) + box_from_corners(anchors) : box_from_corners(given);
  const Values box = split(given, 3, {2, 2});
  if (!anchors) return box_from_center(box[0], box[1]);
  const Values anchor = split(anchors, 3, {2, 2});
  return box_from_center(box[0] * anchor[1] + anchor[0], apply(Function::exp, box[1]) * anchor[1]);
}

/// TensorRT's plugin, whose outputs have a fixed size.
Variables efficient_nms(const Node& n) {
  Value boxes = decoded_boxes(n), scores = swap_last(n.ranked(1, 3));
  if (n.flag("score_activation")) scores = apply(Function::sigmoid, scores);
  const Value is_background = equal(coordinate(scores, 1), Dim(n.integer("background_class", -1)));
  scores = replace(scores, is_background, -kInfinity);
  Value classes = broadcast(coordinate(scores, 1), scores.shape());
  if (n.flag("class_agnostic") && boxes.dim(1) == 1) {
    // A box's best class would suppress its others.
    classes = arg_reduce(Combine::max, scores, 1);
    scores = reduce(Combine::max, scores, {1});
  } else if (n.flag("class_agnostic")) {
    for (Value* x : {&boxes, &scores, &classes}) *x = unsqueeze(merge(*x, 1, 3), 1);
  }
  const Detections found =
      best_detections(where(scores >= n.real("score_threshold"), scores, NAN), boxes, classes,
                      n.real("iou_threshold"), n.integer("max_output_boxes"));
  return {sum(cast(found.is_found, DataType::int32), {1}), found.boxes, found.scores,
          cast(found.classes, DataType::int32)};
}

constexpr Operator kOperators[] = {
    {"EfficientNMS_TRT", efficient_nms, kWiden},
    {"NonMaxSuppression", non_max_suppression},
    {"TRT.EfficientNMS_TRT", efficient_nms, kWiden},
};

}  // namespace

constexpr Family kDetection{"Detection", kOperators};

}  // namespace stoker::import::onnx
