#include "engine/int8/scales.h"

#include "base/error.h"
#include "base/log.h"
#include "engine/int8/quantize.h"
#include "engine/model_state.h"
#include "stoker/calibration.h"

namespace stoker {
namespace engine {
namespace {

Scales usable_scales(const Model& model, const Scales& given) {
  const std::vector<std::string> names = int8_tensors(model);
  Scales scales;
  bool names_any = false;
  for (const std::string& name : names) {
    const auto found = given.find(name);
    if (found == given.end()) continue;
    names_any = true;
    if (is_usable(found->second)) {
      scales.insert(*found);
    } else {
      log(Severity::warning, "'{}' stays in floats, since its scale is {}.", name, found->second);
    }
  }
  if (!names_any && !names.empty() && !given.empty()) {
    fail(
        "The scales are for other tensors, such as '{}'. This model needs them for ones such as "
        "'{}'. Calibrate it again.",
        given.begin()->first, names.front());
  }
  if (scales.size() < names.size()) {
    log(Severity::info, "{} of the {} tensors that could have 8 bits have scales.", scales.size(),
        names.size());
  }
  return scales;
}

}  // namespace

Scales scales_for(const Model& model, const BuildOptions& options) {
  if (options.precision != Precision::int8) return {};
  if (options.scales) return usable_scales(model, *options.scales);
  if (is_quantized(model)) return {};
  if (options.samples.empty()) {
    fail("INT8 needs samples to calibrate on, scales, or a model that is quantised already.");
  }
  const Calibration calibration =
      calibrate(model, options.samples, {.threads = options.threads, .progress = options.progress});
  log(Severity::info, "{}", to_string(calibration));
  return calibration.scales();
}

}  // namespace engine

std::vector<std::string> int8_tensors(const Model& model) {
  std::vector<std::string> names;
  for (const engine::Candidate& candidate : engine::find_candidates(model.state().graph)) {
    if (candidate.obstacle.empty()) names.push_back(candidate.name);
  }
  return names;
}

bool is_quantized(const Model& model) { return engine::quantizes_itself(model.state().graph); }

}  // namespace stoker
