#include <nlohmann/json.hpp>

#include "compat/tensorrt/trtexec/reports.h"

namespace stoker::trtexec {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

template <class T>
Json values_as(const Tensor& tensor) {
  const Tensor converted = tensor.cast(data_type_of<T>());
  const std::span<T> values = converted.values<T>();
  return std::vector<T>(values.begin(), values.end());
}

}  // namespace

std::string outputs_json(const NamedTensors& outputs) {
  Json json = Json::array();
  for (const auto& [name, tensor] : outputs) {
    const bool is_float = tensor.type() <= DataType::float64;
    json.push_back({{"name", name},
                    {"dimensions", to_string(tensor.shape())},
                    {"values", is_float ? values_as<double>(tensor) : values_as<int64_t>(tensor)}});
  }
  return dump(json);
}

std::string times_json(const cli::Measurement& measurement) {
  Json json = Json::array();
  for (const cli::Sample& sample : measurement.samples) {
    // The device's clock isn't the host's, so its phases are laid end to end from the enqueue.
    const double start = sample.start * 1e3;
    const double uploaded = start + sample.upload * 1e3;
    const double computed = uploaded + sample.compute * 1e3;
    const double downloaded = computed + sample.download * 1e3;
    json.push_back({{"startEnqMs", start},
                    {"endEnqMs", start + sample.enqueue * 1e3},
                    {"startH2dMs", start},
                    {"endH2dMs", uploaded},
                    {"startComputeMs", uploaded},
                    {"endComputeMs", computed},
                    {"startD2hMs", computed},
                    {"endD2hMs", downloaded},
                    {"h2dMs", sample.upload * 1e3},
                    {"computeMs", sample.compute * 1e3},
                    {"d2hMs", sample.download * 1e3},
                    {"latencyMs", downloaded - start}});
  }
  return dump(json);
}

std::string profile_json(const LayerTimes& times) {
  Json json = Json::array({{{"count", times.runs}}});
  for (const LayerTime& layer : times.layers) {
    json.push_back({{"name", layer.name},
                    {"timeMs", layer.seconds.sum() * 1e3},
                    {"averageMs", layer.seconds.mean() * 1e3},
                    {"medianMs", layer.seconds.median() * 1e3},
                    {"percentage", times.percentage(layer)}});
  }
  return dump(json);
}

}  // namespace stoker::trtexec
