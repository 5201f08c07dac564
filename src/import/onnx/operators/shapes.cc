#include <algorithm>

#include "import/onnx/operators.h"

namespace stoker::import::onnx {
namespace {

/// Where Python's slicing puts `index` among `count` things.
int clamped(int64_t index, int count) {
  return static_cast<int>(std::clamp<int64_t>(index < 0 ? index + count : index, 0, count));
}

Value shape(const Node& n) {
  const int rank = n[0].rank();
  const int start = clamped(n.integer("start", 0), rank);
  const int end = std::max(start, clamped(n.integer("end", rank), rank));
  return dim_values(n.builder(), extents(n[0], start, end));
}

/// Reshape's target where the data decides some of it, so that any entry may be 0 or -1.
Shape measured_target(Value x, Values target, bool copies_zeros) {
  Value stated = scalar(x.builder(), DataType::int64, 1);
  for (int i = 0; i < target.size(); ++i) {
    if (copies_zeros && i < x.rank() && !known_dim(target[i])) {
      target[i] = replace(target[i], equal(target[i], 0.0), x.dim(i));
    }
    stated = stated * apply(Function::abs, target[i]);
  }
  const Value inferred = dim_value(x.builder(), count_of(x)) / stated;
  Shape shape;
  for (const Value entry : target) {
    const auto known = known_dim(entry);
    shape.push_back(known ? *known : extent_of(replace(entry, equal(entry, -1.0), inferred)));
  }
  return shape;
}

Value reshape_node(const Node& n) {
  const Value x = n[0];
  const bool copies_zeros = !n.flag("allowzero");
  Values target = elements_of(as_index(n.required_setting("shape", 1)));
  for (int i = 0; i < target.size(); ++i) {
    if (!copies_zeros || known_dim(target[i]) != Dim(0)) continue;
    target[i] = dim_value(n.builder(), x.dim(checked_axis(i, x.rank())));
  }
  return reshape_inferring(x, measured_target(x, target, copies_zeros));
}

Value flatten_node(const Node& n) {
  const int rank = n[0].rank();
  const int axis = n.integer("axis", 1) == rank ? rank : n.axis(rank, 1);
  return merge(merge(n[0], axis, rank), 0, axis);
}

Value squeeze_node(const Node& n) {
  const Value x = n[0], axes = n.setting("axes", 1);
  if (axes && count_of(axes) != 0) return without_axes(x, axes);
  // An open axis stays, so it must not turn out to be 1.
  Shape shape;
  for (const Dim& extent : x.shape()) {
    if (extent == 1) continue;
    require_at_most(x, 1, (extent - 1) * (extent - 1),
                    "a Squeeze that names no axes would also drop an open axis that is 1");
    shape.push_back(extent);
  }
  return reshape(x, shape);
}

Value unsqueeze_node(const Node& n) {
  const Value x = n[0], axes = n.required_setting("axes", 1);
  const Values is_new = axis_flags(axes, x.rank() + static_cast<int>(elements_of(axes).size()));
  const Value old = dim_values(n.builder(), joined(x.shape(), {1}));
  Value next = dim_value(n.builder(), 0);
  Shape shape;
  for (const Value flag : is_new) {
    shape.push_back(extent_of(gather(old, replace(next, flag, Dim(x.rank())), 0)));
    next = next + as_index(logical_not(flag));
  }
  return reshape(x, shape);
}

Value transpose_node(const Node& n) {
  Integers reversed;
  for (int axis = n[0].rank(); axis-- > 0;) reversed.push_back(axis);
  return transpose(n[0], checked_axes(n.integers("perm", reversed), n[0].rank()));
}

/// Either side may be the one that is 1, and an open extent may be 1 only at some sizes.
Value expand(const Node& n) {
  Value x = n[0];
  Shape target = extents_of(n[1]);
  while (target.size() < x.rank()) target.insert(target.begin(), 1);
  while (x.rank() < target.size()) x = unsqueeze(x, 0);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim have = x.dim(axis), want = target[axis];
    if (have == 1 || have == want) continue;
    constexpr std::string_view kReason = "an expanded axis must be 1 or equal its target";
    if (want == 1 || have.is_at_least(2)) {
      require_equal(x, (want - have) * (want - 1), 0, kReason);
      target[axis] = have;
    } else if (have.as_symbol()) {
      x = stretch(x, axis, want, kReason);
    }
  }
  return broadcast(x, target);
}

Value tile_node(const Node& n) {
  const Shape repeats = extents_of(n[1]);
  Value x = n.ranked(0, static_cast<int>(repeats.size()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = tile(x, axis, repeats[axis]);
  }
  return x;
}

int64_t block_size(const Node& n) {
  if (n.integer("blocksize") < 1) fail("its block size must be at least 1");
  return n.integer("blocksize");
}

bool is_depth_major(const Node& n) { return n.choice("mode", {"DCR", "CRD"}) == "CRD"; }

Value depth_to_space(const Node& n) {
  const Value x = n.ranked(0, 4);
  const Dim block = block_size(n), depth = floor_div(x.dim(1), block * block);
  const Value blocks = is_depth_major(n)
                           ? transpose(regroup(x, 1, 2, {depth, block, block}), {0, 1, 4, 2, 5, 3})
                           : transpose(regroup(x, 1, 2, {block, block, depth}), {0, 3, 4, 1, 5, 2});
  return merge(merge(blocks, 4, 6), 2, 4);
}

Value space_to_depth(const Node& n) {
  const Value x = n.ranked(0, 4);
  const Dim block = block_size(n);
  const Value blocks =
      regroup(x, 2, 4, {floor_div(x.dim(2), block), block, floor_div(x.dim(3), block), block});
  return merge(
      transpose(blocks, is_depth_major(n) ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4}), 1, 4);
}

constexpr Operator kOperators[] = {
    {"DepthToSpace", depth_to_space},
    {"Expand", expand},
    {"Flatten", flatten_node},
    {"Identity", [](const Node& n) { return Variables{n.variable(0)}; }},
    {"Reshape", reshape_node},
    {"Shape", shape},
    {"Size", [](const Node& n) { return dim_value(n.builder(), count_of(n[0])); }},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", squeeze_node},
    {"Tile", tile_node},
    {"Transpose", transpose_node},
    {"Unsqueeze", unsqueeze_node},
};

}  // namespace

constexpr Family kShapes{"Shapes", kOperators};

}  // namespace stoker::import::onnx
