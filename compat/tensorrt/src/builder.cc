#include <list>
#include <mutex>

#include "compat/tensorrt/src/builder_config.h"
#include "compat/tensorrt/src/calibrator.h"
#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/src/cuda_engine.h"
#include "compat/tensorrt/src/network.h"

namespace stoker::tensorrt {
namespace {

using nvinfer1::IBuilderConfig;
using nvinfer1::ICudaEngine;
using nvinfer1::INetworkDefinition;

int64_t largest_batch(std::span<const Profile> profiles) {
  int64_t rows = 1;
  for (const Profile& profile : profiles) {
    for (const auto& [name, range] : profile) {
      if (!range.max.empty()) rows = std::max(rows, range.max[0]);
    }
  }
  return rows;
}

class Builder final : public Reporting<nvinfer1::IBuilder> {
 public:
  explicit Builder(const Reporter& reporter) : Reporting(reporter), modes_(reporter) {}

  INetworkDefinition* createNetworkV2(
      nvinfer1::NetworkDefinitionCreationFlags /*flags*/) noexcept override {
    return new (std::nothrow) Network(reporter_, /*implicit_batch=*/false);
  }
  INetworkDefinition* createNetwork() noexcept override {
    return new (std::nothrow) Network(reporter_, /*implicit_batch=*/true);
  }
  IBuilderConfig* createBuilderConfig() noexcept override {
    return new (std::nothrow) BuilderConfig(reporter_);
  }
  nvinfer1::IOptimizationProfile* createOptimizationProfile() noexcept override {
    return reporter_.guard<OptimizationProfile*>(__func__, nullptr, [&] {
      const std::lock_guard lock(profiles_mutex_);
      return &profiles_.emplace_back(reporter_);
    });
  }

  ICudaEngine* buildEngineWithConfig(INetworkDefinition& network,
                                     IBuilderConfig& config) noexcept override {
    return reporter_.guard<ICudaEngine*>(__func__, nullptr,
                                         [&] { return wrap(build(network, config), reporter_); });
  }
  nvinfer1::IHostMemory* buildSerializedNetwork(INetworkDefinition& network,
                                                IBuilderConfig& config) noexcept override {
    return reporter_.guard<nvinfer1::IHostMemory*>(
        __func__, nullptr, [&] { return make_host_memory(build(network, config).serialize()); });
  }
  ICudaEngine* buildCudaEngine(INetworkDefinition& network) noexcept override {
    return buildEngineWithConfig(network, modes_);
  }
  void setFp16Mode(bool on) noexcept override { set_mode(nvinfer1::BuilderFlag::kFP16, on); }
  void setInt8Mode(bool on) noexcept override { set_mode(nvinfer1::BuilderFlag::kINT8, on); }
  void setInt8Calibrator(nvinfer1::IInt8Calibrator* calibrator) noexcept override {
    modes_.setInt8Calibrator(calibrator);
  }

  void setMaxBatchSize(int32_t rows) noexcept override { max_batch_ = rows; }
  int32_t getMaxBatchSize() const noexcept override { return max_batch_; }
  bool platformHasFastFp16() const noexcept override {
    return reporter_.guard(__func__, false, [] { return gpu_count() > 0; });
  }

  nvinfer1::ILogger* getLogger() const noexcept override { return reporter_.logger(); }
  void setGpuAllocator(nvinfer1::IGpuAllocator* allocator) noexcept override {
    reporter_.decline(allocator);
  }

 private:
  void set_mode(nvinfer1::BuilderFlag flag, bool on) {
    on ? modes_.setFlag(flag) : modes_.clearFlag(flag);
  }

  void choose_int8(const Network& network, const Model& model, const BuilderConfig& config,
                   BuildOptions& options) const {
    options.precision = Precision::int8;
    if (is_quantized(model)) return;
    if (nvinfer1::IInt8Calibrator* const calibrator = config.getInt8Calibrator()) {
      const Batches batches{config.calibration_profile(), network.hasImplicitBatchDimension(),
                            network.opens_batch()};
      options.scales = run_calibrator(*calibrator, model, batches, reporter_);
    }
    const std::vector<std::string> useful = int8_tensors(model);
    for (const auto& [name, scale] : network.stated_scales()) {
      if (std::ranges::count(useful, name) == 0) continue;
      (options.scales ? *options.scales : options.scales.emplace())[name] = scale;
    }
    if (options.scales) return;
    options.precision = Precision::fp16;
    reporter_.log(Severity::kWARNING,
                  "INT8 needs a calibrator or a quantised model, so the engine is FP16.");
  }

  Engine build(const INetworkDefinition& definition, const IBuilderConfig& settings) const {
    const auto& config = static_cast<const BuilderConfig&>(settings);
    const auto& network = static_cast<const Network&>(definition);
    const Model model = network.model();
    BuildOptions options = config.options();
    if (config.getFlag(nvinfer1::BuilderFlag::kINT8)) choose_int8(network, model, config, options);
    options.metadata[kNetworkName] = network.getName();
    const bool implicit_batch = network.hasImplicitBatchDimension();
    if (implicit_batch) options.metadata[kImplicitBatch] = "";
    if (options.profiles.empty() && (max_batch_ != 1 || implicit_batch)) {
      apply_max_batch(model, max_batch_, options);
    } else if (network.opens_batch()) {
      options.max_batch = largest_batch(options.profiles);
    }
    return stoker::build(model, options);
  }

  BuilderConfig modes_;
  int32_t max_batch_ = 1;
  std::mutex profiles_mutex_;
  std::list<OptimizationProfile> profiles_;
};

}  // namespace
}  // namespace stoker::tensorrt

void* createInferBuilder_INTERNAL(void* logger, int32_t version) noexcept {
  using namespace stoker::tensorrt;
  const Reporter reporter(*static_cast<nvinfer1::ILogger*>(logger), version);
  return static_cast<nvinfer1::IBuilder*>(new (std::nothrow) Builder(reporter));
}
