#include "import/foreign.h"

#include "base/error.h"

namespace stoker::import {
namespace {

struct Format {
  /// What the file starts with, and what else is near its start.
  std::string_view start, marker;
  std::string_view description;
};

constexpr std::string_view kPlan =
    "a TensorRT plan, which only TensorRT reads; give the ONNX or Caffe model that it was built "
    "from";
constexpr std::string_view kCheckpoint =
    "a PyTorch checkpoint; export the model with torch.onnx.export";

// The first match counts.
constexpr Format kFormats[] = {
    {"version https://git-lfs", "", "a Git LFS pointer; fetch the model with 'git lfs pull'"},
    {"ptrt", "", kPlan},
    {"ftrt", "", kPlan},
    {"\x08\x01\x10\x01", "", "a UFF model; convert the TensorFlow model to ONNX with tf2onnx"},
    {"PK\x03\x04", "data.pkl", kCheckpoint},
    {"PK\x03\x04", "", "a ZIP archive; unpack it, or export the model in it to ONNX"},
    {"\x80\x02", "", kCheckpoint},
    {"\x80\x04", "", "a Python pickle; export the model in it to ONNX"},
    {"\x89HDF", "", "an HDF5 file; convert a Keras model to ONNX with tf2onnx"},
    {"\x1f\x8b", "", "compressed with gzip; unpack it"},
    {"GGUF", "", "a GGUF file; export the model that it came from to ONNX"},
    {"<", "", "HTML or XML, such as a web page saved in place of a download"},
};

}  // namespace

void refuse_foreign(std::string_view file) {
  if (file.empty()) fail("the file is empty");
  const std::string_view head = file.substr(0, 4096);
  for (const Format& format : kFormats) {
    if (head.starts_with(format.start) && head.find(format.marker) != std::string_view::npos) {
      fail("the file is {}", format.description);
    }
  }
}

}  // namespace stoker::import
