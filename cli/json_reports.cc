#include <limits>
#include <nlohmann/json.hpp>

#include "cli/results.h"

namespace stoker::cli {
namespace {

using Json = nlohmann::ordered_json;

Json about(const Engine& engine) {
  return {{"device", engine.device_name()}, {"precision", name_of(engine.precision())}};
}

/// JSON has no infinity.
double finite(double error) { return std::min(error, std::numeric_limits<double>::max()); }

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace

std::string to_json(const Engine& engine, const BenchResult& result) {
  Json json = about(engine);
  for (size_t i = 0; i < result.shapes.size(); ++i) {
    json["shapes"][engine.inputs()[i].name] = result.shapes[i];
  }
  const Distribution seconds = result.seconds();
  json.update({{"contexts", result.contexts},
               {"runs", result.measurement.samples.size()},
               {"median_us", seconds.median() * 1e6},
               {"min_us", seconds.min() * 1e6},
               {"mean_us", seconds.mean() * 1e6},
               {"p99_us", seconds.percentile(99) * 1e6},
               {"enqueue_us", result.enqueue_seconds() * 1e6},
               {"runs_per_second", result.measurement.runs_per_second()},
               {"scratch_bytes", result.scratch_bytes}});
  if (result.identical) json["identical"] = *result.identical;
  for (const StepInfo& step : result.steps) {
    Json products = Json::array();
    for (const ProductInfo& product : step.products) {
      products.push_back({{"input", product.input},
                          {"weights", product.weights},
                          {"stride", product.stride},
                          {"padding", product.padding},
                          {"dilation", product.dilation}});
    }
    json["steps"].push_back({{"name", step.summary},
                             {"kernel", step.kernel},
                             {"nodes", step.nodes},
                             {"us", step.seconds * 1e6},
                             {"floor_us", step.floor_seconds * 1e6},
                             {"operations", step.operations},
                             {"bytes", step.bytes},
                             {"products", std::move(products)}});
  }
  return dump(json);
}

std::string to_trace(const Engine& engine, const BenchResult& result) {
  const auto event = [](const std::string& name, const char* phase, Json arguments) {
    return Json{
        {"name", name}, {"ph", phase}, {"pid", 1}, {"tid", 1}, {"args", std::move(arguments)}};
  };
  Json events = {event("process_name", "M", {{"name", engine.device_name()}}),
                 event("thread_name", "M", {{"name", "Steps, timed one by one"}})};
  double start = 0;
  for (const StepInfo& step : result.steps) {
    const Json details = {
        {"kernel", step.kernel}, {"nodes", step.nodes}, {"floor_us", step.floor_seconds * 1e6}};
    Json& slice = events.emplace_back(event(step.summary, "X", details));
    slice.update({{"ts", start}, {"dur", step.seconds * 1e6}});
    start += step.seconds * 1e6;
  }
  return dump({{"traceEvents", events}});
}

std::string to_json(const Engine& engine, std::span<const SetCheck> sets) {
  Json json = about(engine);
  json["passed"] = std::ranges::all_of(sets, &SetCheck::passed);
  for (const SetCheck& set : sets) {
    Json& entry = json["sets"].emplace_back(Json{{"name", set.name}});
    for (const OutputCheck& output : set.outputs) {
      entry["outputs"].push_back({{"name", output.name},
                                  {"error", finite(output.error)},
                                  {"max_error", finite(output.max_error)},
                                  {"passed", output.passed}});
    }
    if (set.identical) entry["identical"] = *set.identical;
  }
  return dump(json);
}

}  // namespace stoker::cli
