#include "compat/tensorrt/src/cuda_engine.h"

namespace stoker::tensorrt {
namespace {

class Runtime final : public Reporting<nvinfer1::IRuntime> {
 public:
  using Reporting::Reporting;

  nvinfer1::ICudaEngine* deserializeCudaEngine(const void* bytes, size_t size) noexcept override {
    return reporter_.guard<nvinfer1::ICudaEngine*>(__func__, nullptr, [&] {
      if (bytes == nullptr && size != 0) fail("The engine's address is null.");
      return wrap(deserialize({static_cast<const std::byte*>(bytes), size}), reporter_);
    });
  }

  nvinfer1::ILogger* getLogger() const noexcept override { return reporter_.logger(); }
  void setGpuAllocator(nvinfer1::IGpuAllocator* allocator) noexcept override {
    reporter_.decline(allocator);
  }
  void setDLACore(int32_t core) noexcept override {
    if (core >= 0)
      reporter_.log(Severity::kWARNING, "Stoker can't use a DLA, so engines run without.");
  }
};

}  // namespace
}  // namespace stoker::tensorrt

void* createInferRuntime_INTERNAL(void* logger, int32_t version) noexcept {
  using namespace stoker::tensorrt;
  const Reporter reporter(*static_cast<nvinfer1::ILogger*>(logger), version);
  return static_cast<nvinfer1::IRuntime*>(new (std::nothrow) Runtime(reporter));
}

int32_t getInferLibVersion() noexcept { return NV_TENSORRT_VERSION; }
