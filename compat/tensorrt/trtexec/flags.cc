#include "compat/tensorrt/trtexec/flags.h"

#include "cli/common/errors.h"
#include "compat/tensorrt/trtexec/log.h"

namespace stoker::trtexec {
namespace {

using cli::fail;

struct Flag {
  /// `value` is empty for a switch.
  std::string_view name, value, help;
};

constexpr Flag kFlags[] = {
    {"onnx", "FILE", "The model to build"},
    {"deploy", "FILE", "A Caffe prototxt to build instead"},
    {"model", "FILE", "Its caffemodel"},
    {"output", "LIST", "The blobs that are its outputs (those that no layer reads)"},
    {"loadEngine", "FILE", "An engine to run instead"},
    {"saveEngine", "FILE", "Where to write the engine"},
    {"minShapes", "SHAPES", "name:1x3x224x224,... for the profile"},
    {"optShapes", "SHAPES", "Likewise"},
    {"maxShapes", "SHAPES", "Likewise"},
    {"profile", "N", "The profile that the next shape flags belong to"},
    {"useProfile", "N", "The profile to run"},
    {"shapes", "SHAPES", "The shapes to run. Three for one input are its min, opt and max"},
    {"batch", "N", "The rows to run, even if the model fixes the batch at 1"},
    {"maxBatch", "N", "The most rows that the engine takes"},
    {"fp16", "", "Compute in FP16"},
    {"bf16", "", "Compute in BF16"},
    {"best", "", "The same as --int8"},
    {"int8", "", "Compute in INT8 and FP16. With no ranges, that is only for the timing"},
    {"calib", "FILE", "A calibration cache that has the ranges"},
    {"noTF32", "", "Compute in true FP32"},
    {"stronglyTyped", "", "Keep the model's types, which is the default"},
    {"inputIOFormats", "LIST", "Such as fp16:chw, for all inputs or for each"},
    {"outputIOFormats", "LIST", "Likewise"},
    {"device", "N", "The GPU"},
    {"skipInference", "", "Only build"},
    {"buildOnly", "", "Likewise"},
    {"loadInputs", "LIST", "name:file,... of raw bytes. Other inputs are random"},
    {"iterations", "N", "The fewest runs (10)"},
    {"warmUp", "MS", "The time to run before measuring (200)"},
    {"duration", "SECONDS", "The least time to measure (3)"},
    {"avgRuns", "N", "The runs that each line of the trace averages (10)"},
    {"percentile", "LIST", "The percentiles to report (90,95,99)"},
    {"infStreams", "N", "The contexts that run at once (1)"},
    {"streams", "N", "Likewise"},
    {"noDataTransfers", "", "Time no copies to and from the host"},
    {"includeDataTransfers", "", "Time them, which is the default"},
    {"dumpOutput", "", "Print the outputs"},
    {"exportOutput", "FILE", "Write them as JSON"},
    {"dumpRawBindingsToFile", "", "Write each input and output to a .raw file"},
    {"exportTimes", "FILE", "Write each run's times as JSON"},
    {"dumpProfile", "", "Print each layer's time"},
    {"exportProfile", "FILE", "Write those as JSON"},
    {"dumpLayerInfo", "", "Print the layers"},
    {"exportLayerInfo", "FILE", "Write them as JSON"},
    {"timingCacheFile", "FILE", "Gets a placeholder. Stoker caches timings by itself"},
    {"verbose", "", "Log each decision"},
    {"help", "", "Print this"},
};

/// What can't change a result here.
constexpr std::string_view kHints =
    "allocationStrategy allowGPUFallback avgTiming builderOptimizationLevel directIO "
    "excludeLeanRuntime explicitBatch exposeDMA hardwareCompatibilityLevel heuristic maxAuxStreams "
    "memPoolSize minTiming noBuilderCache noCompilationCache noCudaGraph noSpinWait nvtxMode "
    "persistentCacheRatio precisionConstraints preview profilingVerbosity separateProfileRun "
    "sparsity tacticSources threads useCudaGraph useDLACore useManagedMemory useSpinWait "
    "versionCompatible workspace";

constexpr std::pair<std::string_view, std::string_view> kRefusals[] = {
    {"plugins staticPlugins dynamicPlugins setPluginsToSerialize", "Stoker can't load plugins"},
    {"layerPrecisions layerOutputTypes layerDeviceTypes", "Stoker sets no single layer's type"},
    {"fp8 int4", "Stoker doesn't have this precision"},
    {"refit stripWeights", "Stoker's engines can't be refitted"},
    {"uff uffInput uffNHWC", "Stoker doesn't read UFF. Export the model to ONNX"},
    {"loadRefOutputs accuracyAlgorithm accuracyThreshold atol rtol", "Compare with `stoker check`"},
    {"sleepTime idleTime", "Stoker times runs back to back"},
};

bool is_listed(std::string_view names, std::string_view name) {
  return std::ranges::count(cli::split(names, " "), name) != 0;
}

std::string_view unquoted(std::string_view text) {
  const bool is_quoted =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"');
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

Flags::Flags(std::span<const std::string> arguments) {
  for (const std::string& argument : arguments) add(argument == "-h" ? "--help" : argument);
  if (text("sparsity") == "force") fail("--sparsity=force would change the weights.");
  if (number<int64_t>("useDLACore", -1, -1) >= 0 && !has("allowGPUFallback")) {
    fail("--useDLACore: Stoker can't use a DLA. Add --allowGPUFallback.");
  }
  if (has("loadEngine") && has("saveEngine")) fail("--loadEngine excludes --saveEngine.");
  if (has("stronglyTyped") && (has("fp16") || has("bf16") || has("int8") || has("best"))) {
    fail("--stronglyTyped excludes --fp16, --bf16, --int8 and --best.");
  }
}

void Flags::add(const std::string& argument) {
  if (!argument.starts_with("--")) fail("Unknown option: {}", argument);
  const size_t equals = argument.find('=');
  const std::string name = argument.substr(0, equals).substr(2);
  const std::string value = equals == std::string::npos ? "" : argument.substr(equals + 1);
  for (const auto& [names, reason] : kRefusals) {
    if (is_listed(names, name)) fail("--{}: {}.", name, reason);
  }
  if (is_listed(kHints, name)) {
    info("--{} is accepted, and has no effect in Stoker.", name);
    values_[name] = value;
    return;
  }

  const Flag* const flag = std::ranges::find(kFlags, name, &Flag::name);
  if (flag == std::end(kFlags)) fail("Unknown option: {}", argument);
  if (flag->value.empty()) {
    if (value == "0" || value == "false") return;
  } else if (value.empty()) {
    fail("--{0} needs a value, as in --{0}={1}.", name, flag->value);
  }
  if (name == "profile") {
    profile_ = cli::parse_number<int64_t>("--profile", value, 0);
  } else if (name.ends_with("Shapes")) {
    add_shapes(name, value);
  } else if (has(name) && (name == "shapes" || name == "loadInputs" || name == "output")) {
    values_[name] += ',' + value;
  } else {
    values_[name] = value;
  }
}

void Flags::add_shapes(std::string_view name, std::string_view value) {
  if (profile_ > profiles_.size())
    fail("Profile {} comes before profile {}.", profiles_.size(), profile_);
  if (profile_ == profiles_.size()) profiles_.emplace_back();
  if (!profiles_[profile_].emplace(name, value).second) {
    fail("--{} is given twice. Put --profile=N before each further profile.", name);
  }
}

std::string Flags::text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? "" : found->second;
}

std::string help() {
  std::string text =
      "Builds and times an engine with Stoker, by the flags of TensorRT's trtexec.\n\n";
  for (const auto& [name, value, help] : kFlags) {
    text += fmt::format("  {:<26}{}\n",
                        fmt::format("--{}{}{}", name, value.empty() ? "" : "=", value), help);
  }
  return text + fmt::format("\nAccepted, with no effect: {}\n", kHints);
}

std::vector<std::pair<std::string, std::string>> parse_items(std::string_view list) {
  std::vector<std::pair<std::string, std::string>> items;
  for (const std::string_view item : cli::split(list, ",")) {
    if (item.empty()) continue;
    const size_t colon = item.rfind(':');
    if (colon == std::string_view::npos) fail("'{}' must be a name, a colon and a value.", item);
    items.emplace_back(unquoted(item.substr(0, colon)), unquoted(item.substr(colon + 1)));
  }
  return items;
}

bool matches(std::string_view pattern, std::string_view name) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace stoker::trtexec
