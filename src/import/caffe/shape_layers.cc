#include <algorithm>

#include "import/caffe/layer.h"
#include "import/indexing.h"

namespace stoker::import::caffe {
namespace {

Values concat_layer(const Layer& l) {
  const Message& p = l.message["concat_param"];
  return {concat(l.bottoms, l.axis(p, p.integer("concat_dim", 1)))};
}

Values slice_layer(const Layer& l) {
  const Message& p = l.message["slice_param"];
  const int axis = l.axis(p, p.integer("slice_dim", 1));
  const Dim extent = l.x().dim(axis);
  const int64_t count = std::max<int64_t>(std::ssize(l.message.all("top")), 1);
  if (!p.has("slice_point")) return split(l.x(), axis, Shape(count, floor_div(extent, count)));
  Shape lengths;
  Dim start;
  for (const Dim& end : joined(ir::to_shape(p.integers("slice_point")), {extent})) {
    lengths.push_back(end - start);
    start = end;
  }
  return split(l.x(), axis, lengths);
}

Values crop(const Layer& l) {
  const Message& p = l.message["crop_param"];
  Value x = l.x();
  const Value like = l.bottom(1, x.rank());
  const int first = l.axis(p, 2);
  const std::vector<int64_t> offsets = p.integers("offset");
  if (offsets.size() > 1 && offsets.size() != x.rank() - first)
    fail("it needs one offset, or one for each axis");
  for (int axis = first; axis < x.rank(); ++axis) {
    x = slice(x, axis, offsets.empty() ? 0 : offsets[(axis - first) % offsets.size()],
              like.dim(axis));
  }
  return {x};
}

Values flatten_layer(const Layer& l) {
  const Message& p = l.message["flatten_param"];
  return {merge(l.x(), l.axis(p), checked_axis(p.integer("end_axis", -1), l.x().rank()) + 1)};
}

Values reshape_layer(const Layer& l) {
  const Message& p = l.message["reshape_param"];
  const Value x = l.x();
  const int from = checked_axis(p.integer("axis", 0), x.rank() + 1);
  const int64_t count = p.integer("num_axes", -1);
  const int to = count < 0 ? x.rank() : checked_axis(from + count, x.rank() + 1);
  Shape shape = ir::to_shape(p["shape"].integers("dim"));
  for (int i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0) shape[i] = x.dim(checked_axis(from + i, x.rank()));
  }
  return {
      reshape_inferring(x, joined(joined(extents(x, 0, from), shape), extents(x, to, x.rank())))};
}

/// The axes that it leaves out follow in their order.
Values permute(const Layer& l) {
  Axes order;
  for (const int64_t axis : l.message["permute_param"].integers("order"))
    order.push_back(checked_axis(axis, l.x().rank()));
  for (int axis = 0; axis < l.x().rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return {transpose(l.x(), order)};
}

Values tile_layer(const Layer& l) {
  const Message& p = l.message["tile_param"];
  return {tile(l.x(), l.axis(p), p.integer("tiles"))};
}

Values arg_max(const Layer& l) {
  const Message& p = l.message["argmax_param"];
  const Value x = p.has("axis") ? l.x() : unsqueeze(merge(l.bottom(0, 1), 1, l.x().rank()), 1);
  const int axis = p.has("axis") ? l.axis(p) : 2;
  // Of equal elements, Caffe takes the last first.
  const Value indices =
      -top_indices(flip(x, axis), axis, p.integer("top_k", 1), true) + (x.dim(axis) - 1);
  Value y = as_float(indices);
  if (p.flag("out_max_val"))
    y = p.has("axis") ? take_along(x, indices, axis) : join({y, take_along(x, indices, axis)}, 1);
  while (y.rank() < l.x().rank()) y = unsqueeze(y, -1);
  return {y};
}

constexpr LayerType kTypes[] = {
    {"ArgMax", arg_max},
    {"Concat", concat_layer},
    {"Crop", crop},
    {"Flatten", flatten_layer},
    {"Permute", permute},
    {"Reshape", reshape_layer},
    {"Silence", [](const Layer& /*l*/) { return Values(); }},
    {"Slice", slice_layer},
    {"Split", [](const Layer& l) { return Values(l.message.all("top").size(), l.x()); }},
    {"Tile", tile_layer},
};

}  // namespace

constexpr std::span<const LayerType> kShapeLayers = kTypes;

}  // namespace stoker::import::caffe
