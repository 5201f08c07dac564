#include "import/caffe/weights.h"

#include "import/foreign.h"
#include "import/protobuf.h"

// The field numbers are those of caffe.proto.

namespace stoker::import::caffe {
namespace {

ir::Literal read_blob(std::string_view message) {
  const auto floats = std::make_shared<std::vector<float>>();
  std::vector<double> doubles;
  for (const Field& field : fields_of(message)) {
    if (field.number() == 5) field.append_to(*floats);
    if (field.number() == 8) field.append_to(doubles);
  }
  floats->insert(floats->end(), doubles.begin(), doubles.end());
  const std::span<const std::byte> bytes = std::as_bytes(std::span(*floats));
  return {DataType::float32, {std::ssize(*floats)}, {{floats, bytes.data()}, bytes.size()}};
}

void read_layer(std::string_view message, int name_field, int blob_field, Weights& weights) {
  std::string name;
  std::vector<ir::Literal> blobs;
  for (const Field& field : fields_of(message)) {
    if (field.number() == name_field) name = field.bytes();
    if (field.number() == blob_field) blobs.push_back(read_blob(field.bytes()));
  }
  if (!blobs.empty()) weights[name] = std::move(blobs);
}

}  // namespace

Weights read_weights(std::string_view file) {
  try {
    Weights weights;
    bool has_layers = false;
    for (const Field& field : fields_of(file)) {
      if (field.number() == 100) read_layer(field.bytes(), 1, 7, weights);
      if (field.number() == 2) read_layer(field.bytes(), 4, 6, weights);  // The older form.
      has_layers |= field.number() == 100 || field.number() == 2;
    }
    if (!has_layers) throw Malformed(false);
    return weights;
  } catch (const Malformed& error) {
    refuse_foreign(file);
    fail("the file is not a whole caffemodel: {}", error.what());
  }
}

}  // namespace stoker::import::caffe
