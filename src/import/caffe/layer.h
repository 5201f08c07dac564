#pragma once

#include "base/error.h"
#include "import/caffe/prototxt.h"
#include "import/sizes.h"

namespace stoker::import::caffe {

/// A layer as its lowering sees it. What is required but absent throws.
struct Layer {
  const Message& message;
  Values bottoms;
  std::span<const ir::Literal> blobs;

  /// Bottom `index`, which must have at least `rank` axes.
  Value bottom(size_t index, int rank = 0) const;
  Value x() const { return bottom(0); }
  Value blob(size_t index, Shape shape) const;
  int64_t blob_size(size_t index) const;
  /// The field "axis" of `parameters`, counted from the start of the first bottom's.
  int axis(const Message& parameters, int64_t otherwise = 1) const;
};

/// How to lower one type of layer. To add one, add a row to its family's table.
struct LayerType {
  std::string_view name;
  Values (*lower)(const Layer&);
};

extern const std::span<const LayerType> kElementwiseLayers, kShapeLayers, kWeightedLayers,
    kSsdLayers;

/// Every type, by family.
std::vector<LayerType> layer_types();
/// Null if it is unknown. The older form's names, such as INNER_PRODUCT, are known too.
const LayerType* find_layer_type(std::string_view name);

}  // namespace stoker::import::caffe
