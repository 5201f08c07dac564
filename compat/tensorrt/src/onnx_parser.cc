#include <deque>
#include <filesystem>

#include "NvOnnxParser.h"
#include "compat/tensorrt/src/network.h"

namespace stoker::tensorrt {
namespace {

class ParserError final : public nvonnxparser::IParserError {
 public:
  explicit ParserError(const char* description) : description_(description) {}
  const char* desc() const override { return description_.c_str(); }

 private:
  std::string description_;
};

class Parser final : public nvonnxparser::IParser {
 public:
  Parser(Network& network, nvinfer1::ILogger& logger)
      : network_(network), reporter_(logger, NV_TENSORRT_VERSION) {}

  bool parse(const void* bytes, size_t size, const char* path) noexcept override {
    return fill(__func__, [&] {
      if (bytes == nullptr && size != 0) fail("The model's address is null.");
      const auto folder = std::filesystem::path(path == nullptr ? "" : path).parent_path() / ".";
      return Model::parse({static_cast<const std::byte*>(bytes), size}, folder);
    });
  }
  bool parseFromFile(const char* path, int /*verbosity*/) noexcept override {
    return fill(__func__, [&] {
      if (path == nullptr) fail("The path is a null pointer.");
      return Model::read(path);
    });
  }

  int getNbErrors() const noexcept override { return static_cast<int>(errors_.size()); }
  const nvonnxparser::IParserError* getError(int index) const noexcept override {
    return index >= 0 && index < getNbErrors() ? &errors_[index] : nullptr;
  }
  void clearErrors() noexcept override { errors_.clear(); }

 private:
  template <class Read>
  bool fill(const char* call, Read read) noexcept {
    return reporter_.guard(call, [&] {
      try {
        network_.set_model(read());
      } catch (const std::exception& error) {
        errors_.emplace_back(error.what());
        throw;
      }
    });
  }

  Network& network_;
  Reporter reporter_;
  std::deque<ParserError> errors_;
};

}  // namespace
}  // namespace stoker::tensorrt

void* createNvOnnxParser_INTERNAL(void* network, void* logger, int /*version*/) noexcept {
  using namespace stoker::tensorrt;
  auto& definition = static_cast<Network&>(*static_cast<nvinfer1::INetworkDefinition*>(network));
  return static_cast<nvonnxparser::IParser*>(
      new (std::nothrow) Parser(definition, *static_cast<nvinfer1::ILogger*>(logger)));
}
