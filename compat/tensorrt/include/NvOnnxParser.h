#pragma once

// Stoker's TensorRT interface: reading an ONNX model into a network.

#include <string>
#include <vector>

#include "NvInfer.h"

#define NV_ONNX_PARSER_VERSION 100

namespace nvonnxparser {

enum class ErrorCode : int {
  kSUCCESS,
  kINTERNAL_ERROR,
  kMEM_ALLOC_FAILED,
  kMODEL_DESERIALIZE_FAILED,
  kINVALID_VALUE,
  kINVALID_GRAPH,
  kINVALID_NODE,
  kUNSUPPORTED_GRAPH,
  kUNSUPPORTED_NODE,
};

enum class OnnxParserFlag : int32_t { kNATIVE_INSTANCENORM };

/// `desc()` says it all, with the names of the nodes at fault.
class IParserError {
 public:
  virtual char const* desc() const = 0;
  ErrorCode code() const { return ErrorCode::kINVALID_GRAPH; }
  char const* file() const { return ""; }
  char const* func() const { return ""; }
  int line() const { return 0; }
  int node() const { return -1; }
  char const* nodeName() const { return ""; }
  char const* nodeOperator() const { return ""; }

 protected:
  ~IParserError() = default;
};

/// The network keeps what is parsed, so the parser and the bytes may go first.
class IParser : public nvinfer1::detail::Object {
 public:
  /// External weights are looked for beside `path`, or else in the working directory.
  virtual bool parse(void const* bytes, std::size_t size, char const* path = nullptr) noexcept = 0;
  virtual bool parseFromFile(char const* path, int verbosity) noexcept = 0;
  virtual int getNbErrors() const noexcept = 0;
  virtual IParserError const* getError(int index) const noexcept = 0;
  virtual void clearErrors() noexcept = 0;
  void setFlag(OnnxParserFlag /*hint*/) noexcept {}
  void clearFlag(OnnxParserFlag /*hint*/) noexcept {}
};

}  // namespace nvonnxparser

extern "C" TENSORRTAPI void* createNvOnnxParser_INTERNAL(void* network, void* logger,
                                                         int version) noexcept;

namespace nvonnxparser {

inline IParser* createParser(nvinfer1::INetworkDefinition& network,
                             nvinfer1::ILogger& logger) noexcept {
  return static_cast<IParser*>(
      createNvOnnxParser_INTERNAL(&network, &logger, NV_ONNX_PARSER_VERSION));
}

}  // namespace nvonnxparser
