#include <list>

#include "NvCaffeParser.h"
#include "compat/tensorrt/src/network.h"
#include "stoker/caffe.h"

namespace stoker::tensorrt {
namespace {

class Blobs final : public nvcaffeparser1::IBlobNameToTensor {
 public:
  void add(nvinfer1::ITensor* tensor) { tensors_[tensor->getName()] = tensor; }

  nvinfer1::ITensor* find(const char* name) const noexcept override {
    const auto found = name != nullptr ? tensors_.find(name) : tensors_.end();
    return found != tensors_.end() ? found->second : nullptr;
  }

 private:
  std::map<std::string, nvinfer1::ITensor*, std::less<>> tensors_;
};

class Parser final : public nvcaffeparser1::ICaffeParser {
 public:
  const Blobs* parse(const char* deploy, const char* model,
                     nvinfer1::INetworkDefinition& definition,
                     nvinfer1::DataType /*weightType*/) noexcept override {
    auto& network = static_cast<Network&>(definition);
    return network.reporter().guard<const Blobs*>(__func__, nullptr, [&] {
      if (deploy == nullptr) fail("The prototxt's path is a null pointer.");
      const CaffeNetwork read = read_caffe(deploy, model != nullptr ? model : "");
      network.set_model(read.blobs, read.stated_shapes);
      Blobs& blobs = blobs_.emplace_back();
      for (int i = 0; i < network.getNbInputs(); ++i) blobs.add(network.getInput(i));
      while (network.getNbOutputs() > 0) {
        blobs.add(network.getOutput(0));
        network.unmarkOutput(*network.getOutput(0));
      }
      return &blobs;
    });
  }

 private:
  std::list<Blobs> blobs_;
};

}  // namespace
}  // namespace stoker::tensorrt

nvcaffeparser1::ICaffeParser* nvcaffeparser1::createCaffeParser() noexcept {
  return new (std::nothrow) stoker::tensorrt::Parser;
}
