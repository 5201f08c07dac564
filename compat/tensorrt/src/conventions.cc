#include "compat/tensorrt/src/conventions.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace stoker::tensorrt {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const StepInfo& step) {
  return {{"Name", layer_name(step)}, {"LayerType", step.summary}, {"TacticName", step.kernel}};
}

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

void apply_max_batch(const Model& model, int64_t rows, BuildOptions& options) {
  options.max_batch = rows;
  options.metadata[kFullBatch] = "";
  Profile profile;
  for (const TensorInfo& input : model.inputs()) {
    const auto open_axes = std::ranges::count(input.shape, kOpen);
    if (open_axes == 0) continue;
    if (open_axes > 1 || input.shape[0] != kOpen) return;  // Nothing says what else is typical.
    ShapeRange& range = profile[input.name] = ShapeRange::exactly(input.shape);
    range.min[0] = 1;
    range.opt[0] = range.max[0] = rows;
  }
  options.profiles = {profile};
}

Precision choose_precision(bool fp16, bool bf16, bool tf32) {
  if (fp16) return Precision::fp16;
  if (bf16) return Precision::bf16;
  const char* const override = std::getenv("NVIDIA_TF32_OVERRIDE");
  const bool is_forbidden = override != nullptr && std::string_view(override) == "0";
  return tf32 && !is_forbidden && gpu_count() > 0 ? Precision::tf32 : Precision::fp32;
}

std::string layer_name(const StepInfo& step) {
  return step.nodes.empty() ? step.summary : fmt::to_string(fmt::join(step.nodes, " + "));
}

std::string layer_json(const StepInfo& step) { return dump(to_json(step)); }

std::string engine_json(const Engine& engine, std::span<const StepInfo> steps) {
  Json json{{"Layers", Json::array()}, {"Bindings", Json::array()}};
  for (const StepInfo& step : steps) json["Layers"].push_back(to_json(step));
  for (const TensorInfo& input : engine.inputs()) json["Bindings"].push_back(input.name);
  for (const TensorInfo& output : engine.outputs()) json["Bindings"].push_back(output.name);
  return dump(json);
}

}  // namespace stoker::tensorrt
