#pragma once

#include <map>
#include <optional>

#include "import/onnx/element_type.h"

namespace stoker::import::onnx {

struct Tensor {
  std::string_view name;
  ir::Literal value;
  const Narrow* narrow = nullptr;
};

/// Reads the TensorProtos of one file, and the external files that they name.
class TensorReader {
 public:
  TensorReader(Bytes file, std::optional<std::string> folder)
      : file_(std::move(file)), folder_(std::move(folder)) {}

  /// `message` is part of the file. The elements aren't copied if they are raw and aligned.
  Tensor read(std::string_view message);

 private:
  struct Stored;
  Bytes raw_bytes(const Stored& stored, size_t size);
  const Bytes& external_file(std::string_view location);

  Bytes file_;
  std::optional<std::string> folder_;
  std::map<std::string, Bytes, std::less<>> external_files_;
};

}  // namespace stoker::import::onnx
