#include "stoker/caffe.h"

#include "engine/model_state.h"
#include "engine/naming.h"
#include "import/caffe/import.h"

namespace stoker {

CaffeNetwork read_caffe(const std::string& prototxt, const std::string& caffemodel) {
  const Bytes text = read_file(prototxt);
  import::caffe::Weights weights;
  if (!caffemodel.empty()) {
    const Bytes stored = read_file(caffemodel);
    weights =
        engine::naming_file(caffemodel, [&] { return import::caffe::read_weights(stored.text()); });
  }
  auto [graph, results, shapes] =
      engine::naming_file(prototxt, [&] { return import::import_caffe(text.text(), weights); });
  return {engine::make_model(std::move(graph), shapes), std::move(results), shapes};
}

}  // namespace stoker
