#include "import/indexing.h"
#include "import/onnx/convolution.h"
#include "import/onnx/operators.h"
#include "import/selection.h"

namespace stoker::import::onnx {
namespace {

/// `data` [N, C] with the rows of `updates` [M, C] put at `indices` [M]. The last one for a row
/// wins.
Value overwritten(Value data, Value indices, Value updates) {
  const Value last = scatter(Combine::max, coordinate(indices, 0), indices, data.dim(0));
  // Rows without an update look one up too, so if there may be none a copy must add one.
  const bool has_some = data.builder().proves_at_most(1, updates.dim(0));
  const Value rows =
      gather(has_some ? updates : pad_axis(updates, 0, 0, 1, 0.0), maximum(last, 0.0), 0);
  return select(unsqueeze(last >= 0.0, 1), rows, data);
}

/// The same, by the node's reduction. The indices may count from the end.
Value updated(const Node& n, Value data, Value indices, Value updates) {
  // Looking the places up has one that is out of range reported.
  const Value places = gather(iota(n.builder(), data.dim(0)), indices, 0);
  const auto combined = [&](Combine combine, Value rows) {
    return scatter(combine, rows, places, data.dim(0));
  };
  const std::string_view kind = n.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (kind == "none") return overwritten(data, places, updates);
  if (kind == "mul") return data * combined(Combine::product, updates);
  if (kind == "max") return maximum(data, combined(Combine::max, updates));
  if (kind == "min") return minimum(data, combined(Combine::min, updates));
  if (kind == "add") return data + combined(Combine::sum, updates);

  const DataType wide = is_float(data.element()) ? widen(data).element() : DataType::int64;
  const Value total = cast(data, wide) + combined(Combine::sum, cast(updates, wide));
  const Value count = combined(Combine::sum, filled(total, 1, {updates.dim(0), 1})) + 1.0;
  return cast((is_float(wide) ? total : total - modulo(total, count)) / count, data.element());
}

Value as_column(Value x) { return reshape(x, {count_of(x), 1}); }

Value scatter_elements(const Node& n) {
  const Value positions = positions_along(n[0], n[1], n.axis(n[0].rank(), 0));
  const Value updates = as_column(broadcast(n[2], positions.shape()));
  return reshape(updated(n, as_column(n[0]), flatten(positions), updates), n[0].shape());
}

Value scatter_nd(const Node& n) {
  const Value data = n[0], indices = n.at_least(1, 1);
  const Values coordinates = axis_list(indices);
  const int depth = static_cast<int>(coordinates.size());
  const Value rows = merge(merge(data, depth, data.rank()), 0, depth);
  const Value places = depth > 0
                           ? flat_index(coordinates, extents(data, 0, depth))
                           : filled(as_index(indices), 0, extents(indices, 0, indices.rank() - 1));
  const Value updates = reshape(n[2], {count_of(places), rows.dim(1)});
  return reshape(updated(n, rows, flatten(places), updates), data.shape());
}

/// Each place of the cache looks for the update that lands on it, which needs no scatter.
Value tensor_scatter(const Node& n) {
  const Value cache = n[0], update = n.ranked(1, cache.rank());
  const int axis = n.axis(cache.rank(), -2);
  Value source = coordinate(cache, axis);
  if (n.optional(2)) source = source - along(as_index(n[2]), 0, cache.rank());
  if (n.choice("mode", {"linear", "circular"}) == "circular")
    source = modulo(source, cache.dim(axis));
  const Value within = broadcast(clamp(source, 0.0, update.dim(axis) - 1), cache.shape());
  return select((source >= 0.0) & (source < update.dim(axis)), take_along(update, within, axis),
                cache);
}

Value max_unpool(const Node& n) {
  const Value x = n[0];
  const Window window = stated_window(n, x, n.integers("kernel_shape"));
  Shape shape = x.shape();
  for (int i = 0; i < x.rank() - 2; ++i) {
    shape[i + 2] =
        (shape[i + 2] - 1) * window.stride[i] + window.size[i] - window.before[i] - window.after[i];
  }
  if (n.optional(2)) shape = extents_of(n[2]);
  return reshape(updated(n, filled(x, 0, {product(shape), 1}), flatten(n[1]), as_column(x)), shape);
}

Value col2im(const Node& n) {
  const Value x = n.ranked(0, 3);
  const Shape image = extents_of(n[1]), block = extents_of(n[2]);
  const int rank = static_cast<int>(image.size());
  if (block.size() != rank) fail("the image has {} axes but a block has {}", rank, block.size());
  const Window window = stated_window(n, filled(x, 0, joined({1, 1}, image)), Integers(rank, 1));

  // The pixel for each element of each block, over [block..., blocks...]. Padding is out of range.
  Value places = dim_value(n.builder(), 0);
  for (int i = 0; i < rank; ++i) {
    const Dim slack =
        image[i] + window.before[i] + window.after[i] - (block[i] - 1) * window.dilation[i] - 1;
    const Value starts =
        iota(n.builder(), floor_div(slack, window.stride[i]) + 1) * Dim(window.stride[i]);
    const Value taps = iota(n.builder(), block[i]) * Dim(window.dilation[i]);
    const Value index =
        along(taps, i, 2 * rank) + along(starts, rank + i, 2 * rank) - window.before[i];
    places = where((index >= 0.0) & (index < image[i]), places * image[i] + index, -1.0);
  }
  const Dim channels = floor_div(x.dim(1), ir::max(product(block), 1));
  const Value columns = swap_last(reshape(x, {x.dim(0) * channels, count_of(places)}));
  const Value pixels = scatter(Combine::sum, columns, flatten(places), product(image));
  return reshape(swap_last(pixels), joined({x.dim(0), channels}, image));
}

constexpr Operator kOperators[] = {
    {"Col2Im", col2im},
    {"MaxUnpool", max_unpool},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"TensorScatter", tensor_scatter},
};

}  // namespace

constexpr Family kScattering{"Scattering", kOperators};

}  // namespace stoker::import::onnx
