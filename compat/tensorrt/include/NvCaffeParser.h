#pragma once

// Stoker's TensorRT interface: reading a Caffe model into a network.

#include "NvInfer.h"

namespace nvcaffeparser1 {

/// Finds the blobs to pass to `markOutput`. It belongs to the parser.
class IBlobNameToTensor {
 public:
  /// Null if there is no such blob.
  virtual nvinfer1::ITensor* find(char const* name) const noexcept = 0;

 protected:
  ~IBlobNameToTensor() = default;
};

/// The network keeps what is parsed. It has no outputs until they are marked.
class ICaffeParser : public nvinfer1::detail::Object {
 public:
  /// Null on failure, which goes to the network's logger. The builder's flags decide the precision,
  /// whatever `weightType` is.
  virtual IBlobNameToTensor const* parse(char const* deploy, char const* model,
                                         nvinfer1::INetworkDefinition& network,
                                         nvinfer1::DataType weightType) noexcept = 0;
  void setProtobufBufferSize(std::size_t /*hint*/) noexcept {}
};

TENSORRTAPI ICaffeParser* createCaffeParser() noexcept;
inline void shutdownProtobufLibrary() noexcept {}

}  // namespace nvcaffeparser1
