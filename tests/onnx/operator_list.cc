// Prints the table of operators that ends docs/operators.md.

#include <fmt/format.h>

#include <set>

#include "import/caffe/layer.h"
#include "import/onnx/operators.h"

int main() {
  namespace import = stoker::import;
  fmt::print("| Family | Operators |\n|---|---|\n");
  for (const import::onnx::Family* family : import::onnx::families()) {
    std::set<std::string_view> names;
    for (const import::onnx::Operator& entry : family->operators) names.insert(entry.name());
    fmt::print("| {} | {} |\n", family->title, fmt::join(names, ", "));
  }
  std::set<std::string_view> layers{"Input"};
  for (const import::caffe::LayerType& type : import::caffe::layer_types())
    layers.insert(type.name);
  fmt::print("| Caffe's layers | {} |\n", fmt::join(layers, ", "));
}
