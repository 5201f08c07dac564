#include "import/caffe/layer.h"

#include <algorithm>
#include <cctype>

namespace stoker::import::caffe {
namespace {

std::string plain(std::string_view name) {
  std::string letters;
  for (const unsigned char c : name) {
    if (c != '_') letters += static_cast<char>(std::tolower(c));
  }
  return letters;
}

}  // namespace

Value Layer::bottom(size_t index, int rank) const {
  if (index >= bottoms.size()) fail("it needs at least {} bottoms", index + 1);
  if (bottoms[index].rank() < rank) fail("bottom {} needs at least {} axes", index, rank);
  return bottoms[index];
}

int64_t Layer::blob_size(size_t index) const {
  if (blobs.empty())
    fail("there are no weights for it; give the caffemodel that belongs to this prototxt");
  if (index >= blobs.size())
    fail("it needs {} blobs of weights, but has {}", index + 1, blobs.size());
  return blobs[index].count();
}

Value Layer::blob(size_t index, Shape shape) const {
  if (product(shape) != blob_size(index)) {
    fail("blob {} has {} weights, but needs the shape {}", index, blob_size(index), text(shape));
  }
  return reshape(constant(x().builder(), blobs[index]), std::move(shape));
}

int Layer::axis(const Message& parameters, int64_t otherwise) const {
  return checked_axis(parameters.integer("axis", otherwise), x().rank());
}

std::vector<LayerType> layer_types() {
  std::vector<LayerType> types;
  for (const auto family : {kElementwiseLayers, kShapeLayers, kWeightedLayers, kSsdLayers}) {
    types.insert(types.end(), family.begin(), family.end());
  }
  return types;
}

const LayerType* find_layer_type(std::string_view name) {
  static const std::vector<LayerType> kTypes = layer_types();
  const auto found = std::ranges::find(kTypes, plain(name),
                                       [](const LayerType& type) { return plain(type.name); });
  return found != kTypes.end() ? &*found : nullptr;
}

}  // namespace stoker::import::caffe
