#include "import/selection.h"

#include "import/indexing.h"
#include "import/sizes.h"

namespace stoker::import {

Value prefix_scan(Combine combine, Value x, int axis) {
  return move_axis(x.builder().add(ir::PrefixScan{combine}, {move_axis(x, axis, -1)}), -1, axis);
}

Value scatter(Combine combine, Value rows, Value places, const Dim& length) {
  if (rows.rank() == 1) return squeeze(scatter(combine, unsqueeze(rows, 1), places, length), 1);
  const Value values = swap_last(rows);
  return swap_last(rows.builder().add(ir::Scatter{combine, length},
                                      {values, broadcast(places, values.shape())}));
}

Value true_indices(Value mask) {
  const Value ones = as_index(mask);
  const Value places = where(mask, prefix_scan(Combine::sum, ones, 0) - 1.0, -1.0);
  return scatter(Combine::sum, coordinate(mask, 0), places, extent_of(sum(ones, {0})));
}

Value box_from_center(Value center, Value size) {
  return join({center - size * 0.5, center + size * 0.5}, -1);
}

Value box_from_corners(Value corners) {
  const Values ends = split(corners, -1, {2, 2});
  return join({minimum(ends[0], ends[1]), maximum(ends[0], ends[1])}, -1);
}

Value suppress(Value scores, Value boxes, Value threshold, const Dim& count) {
  const Value rows = merge(as_float(scores), 0, 2);
  const Value all = merge(broadcast(as_float(boxes), joined(scores.shape(), {4})), 0, 2);
  const Value kept = scores.builder().add(
      ir::Suppress{count}, {rows, all, broadcast(as_float(threshold), {rows.dim(0)})});
  return regroup(kept, 0, 1, extents(scores, 0, 2));
}

Detections best_detections(Value scores, Value boxes, Value classes, double threshold,
                           int64_t count) {
  const Value kept = suppress(scores, boxes, scalar_like(scores, threshold), count);
  const Value kept_scores =
      where(kept >= 0.0, take_along(scores, maximum(kept, 0.0), 2), -kInfinity);
  const Value best = top_indices(merge(kept_scores, 1, 3), 1, count, true);
  const Value index = take_along(merge(kept, 1, 3), best, 1);
  const Value is_found = index >= 0.0;
  const auto chosen = [&](Value x) {
    // Classes often share their boxes.
    const Value row = minimum(best / Dim(count), x.dim(1) - 1);
    const Value place =
        flat_index({coordinate(best, 0), row, maximum(index, 0.0)}, extents(x, 0, 3));
    return where(x.rank() > 3 ? unsqueeze(is_found, 2) : is_found, gather(merge(x, 0, 3), place, 0),
                 0.0);
  };
  return {is_found, chosen(classes), chosen(scores), chosen(boxes)};
}

}  // namespace stoker::import
