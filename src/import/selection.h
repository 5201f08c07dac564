#pragma once

#include "import/formulas.h"

// Formulas that order, choose and place elements.

namespace stoker::import {

/// Along `axis`, each element combined with all before it.
Value prefix_scan(Combine combine, Value x, int axis);

/// Rows [M, C] combined into [length, C] at `places` [M], or a vector into a vector. A place that
/// is out of range drops its row.
Value scatter(Combine combine, Value rows, Value places, const Dim& length);

/// The ascending indices at which a boolean vector is true. How many there are is measured.
Value true_indices(Value mask);

/// Boxes [..., 4] as two lower and two upper bounds, from a centre and a size, or from any two
/// opposite corners.
Value box_from_center(Value center, Value size);
Value box_from_corners(Value corners);

/// Non-maximum suppression for each class of each image. Scores are [B, classes, N], with NaN for a
/// box to leave out, and boxes broadcast to [B, classes, N, 4]. Gives the [B, classes, count]
/// indices of those kept, best first, and then -1.
Value suppress(Value scores, Value boxes, Value threshold, const Dim& count);

/// Each is [B, count], and `boxes` has 4 after that. They are zero where `is_found` is false.
struct Detections {
  Value is_found, classes, scores, boxes;
};

/// The best `count` of all that `suppress` keeps for an image.  `classes` has the shape of
/// `scores`.
Detections best_detections(Value scores, Value boxes, Value classes, double threshold,
                           int64_t count);

}  // namespace stoker::import
