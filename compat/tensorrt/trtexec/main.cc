// trtexec: TensorRT's command for building and timing an engine.

#include <fmt/format.h>

#include <chrono>
#include <filesystem>

#include "NvInferVersion.h"
#include "cli/common/errors.h"
#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/trtexec/inputs.h"
#include "compat/tensorrt/trtexec/log.h"
#include "compat/tensorrt/trtexec/reports.h"
#include "stoker/caffe.h"
#include "stoker/calibration.h"

namespace stoker::trtexec {
namespace {

using cli::fail;

/// GPU 0 is also what scripts say on a machine that has none.
std::string device_of(const Flags& flags) {
  const auto index = flags.number<int64_t>("device", 0, 0);
  return index == 0 ? "" : fmt::format("cuda:{}", index);
}

Model read_model(const Flags& flags) {
  if (flags.has("onnx")) return Model::read(flags.text("onnx"));
  if (!flags.has("deploy"))
    fail("There is no model. Give --onnx=FILE, --deploy=FILE or --loadEngine=FILE.");
  auto [blobs, names, stated_shapes] = read_caffe(flags.text("deploy"), flags.text("model"));
  if (const std::string list = flags.text("output"); !list.empty()) {
    const std::vector<std::string_view> items = cli::split(list, ",");
    names.assign(items.begin(), items.end());
  }
  Model model = blobs.with_outputs(names);
  if (flags.has("shapes") || !flags.profiles().empty()) return model;
  std::vector<TensorInfo> inputs = model.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 1; axis < inputs[i].shape.size(); ++axis)
      inputs[i].shape[axis] = stated_shapes[i][axis];
  }
  return model.with_interface(inputs, model.outputs());
}

bool only_builds(const Flags& flags) {
  return flags.has("skipInference") || flags.has("buildOnly");
}

/// They are one engine, unless INT8 has no ranges.
struct Engines {
  /// What is saved, and gives the outputs.
  Engine sound;
  Engine timed = sound;
};

/// Scripts time INT8 with no data, but then deploy what was saved. So made-up ranges serve only an
/// engine that nobody sees.
Engines build_int8(const Model& model, const Flags& flags, BuildOptions options) {
  options.precision = Precision::int8;
  const std::string cache = flags.text("calib");
  if (std::filesystem::exists(cache)) {
    options.scales = read_scales(cache);
  } else if (!cache.empty()) {
    warn("There is no calibration cache {}. `stoker build --calibrate` can write one.", cache);
  }
  if (options.scales || is_quantized(model)) return {build(model, options)};
  warn(
      "INT8 has no ranges, so it is timed with made-up ones. A saved engine and any outputs are "
      "FP16. Give --calib=FILE or a quantised model.");
  BuildOptions made_up = options;
  made_up.scales.emplace();
  made_up.self_check = false;
  for (const std::string& name : int8_tensors(model)) (*made_up.scales)[name] = 4.0F / INT8_MAX;
  options.precision = Precision::fp16;
  const Engine sound = build(model, options);
  return {sound, only_builds(flags) ? sound : build(model, made_up)};
}

Engines build_engines(const Flags& flags) {
  for (const char* source : {"onnx", "deploy", "model"}) {
    if (flags.has(source) && flags.has("saveEngine"))
      cli::check_destination(flags.text(source), flags.text("saveEngine"));
  }
  const auto start = std::chrono::steady_clock::now();
  const Model model = with_formats(read_model(flags), flags);
  BuildOptions options{.device = device_of(flags),
                       .precision = tensorrt::choose_precision(flags.has("fp16"), flags.has("bf16"),
                                                               !flags.has("noTF32"))};
  choose_profiles(model, flags, options);
  Engines engines = flags.has("int8") || flags.has("best") ? build_int8(model, flags, options)
                                                           : Engines{build(model, options)};
  const Engine& engine = engines.sound;
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  info("Engine built in {:g} sec.", elapsed.count());
  info("Created engine with size: {:g} MiB",
       static_cast<double>(engine.serialize().size()) / (1 << 20));

  if (flags.has("saveEngine")) engine.save(flags.text("saveEngine"));
  // An existing cache is TensorRT's, and may have taken long to make.
  if (const std::string path = flags.text("timingCacheFile");
      !path.empty() && !std::filesystem::exists(path)) {
    cli::write_text(path, tensorrt::kTimingCacheText);
  }
  return engines;
}

void describe_layers(const Engine& engine, const Flags& flags) {
  if (!flags.has("dumpLayerInfo") && !flags.has("exportLayerInfo")) return;
  const std::vector<StepInfo> steps = engine.steps(engine.typical_shapes());
  if (flags.has("dumpLayerInfo")) {
    info("Layers:");
    for (const StepInfo& step : steps) info("{}", tensorrt::layer_name(step));
  }
  if (flags.has("exportLayerInfo")) {
    cli::write_text(flags.text("exportLayerInfo"), tensorrt::engine_json(engine, steps));
  }
}

struct Timing {
  cli::Schedule schedule;
  int64_t streams, runs_per_line;
  std::vector<double> percentiles;
};

Timing parse_timing(const Flags& flags) {
  Timing timing{{.warm_up_seconds = flags.number<double>("warmUp", 200, 0) / 1e3,
                 .seconds = flags.number<double>("duration", 3, 0),
                 .runs = flags.number<int>("iterations", 10, 0),
                 .transfers = !flags.has("noDataTransfers")},
                flags.number<int>("infStreams", flags.number<int>("streams", 1, 1), 1),
                flags.number<int>("avgRuns", 10, 1)};
  const std::string list = flags.has("percentile") ? flags.text("percentile") : "90,95,99";
  for (const std::string_view item : cli::split(list, ",")) {
    timing.percentiles.push_back(cli::parse_number<double>("--percentile", item, 0));
    if (timing.percentiles.back() > 100) fail("A percentile can't be {}.", item);
  }
  return timing;
}

NamedTensors named(std::span<const TensorInfo> ports, std::span<const Tensor> tensors) {
  NamedTensors result;
  for (const TensorInfo& port : ports) result.add(port.name, tensors[result.size()]);
  return result;
}

void infer(const Engines& engines, const Flags& flags, const Timing& timing) {
  const Engine& engine = engines.timed;
  const std::vector<Tensor> inputs = make_inputs(engine, flags);
  std::vector<cli::Runner> runners;
  for (int64_t i = 0; i < timing.streams; ++i) runners.emplace_back(engine, inputs);
  const NamedTensors outputs = named(engine.outputs(), cli::Runner(engines.sound, inputs).run());
  for (const auto& [name, tensor] : outputs) {
    info("Output binding for {} with dimensions {} is created.", name, to_string(tensor.shape()));
  }

  info("Starting inference");
  const cli::Measurement measurement = cli::measure(runners, timing.schedule);
  print_trace(measurement, timing.runs_per_line);
  print_summary(measurement, timing.percentiles);
  if (flags.has("exportTimes")) cli::write_text(flags.text("exportTimes"), times_json(measurement));

  if (flags.has("dumpOutput")) print_outputs(outputs);
  if (flags.has("exportOutput")) cli::write_text(flags.text("exportOutput"), outputs_json(outputs));
  if (flags.has("dumpRawBindingsToFile")) {
    dump_raw(named(engine.inputs(), inputs), "input");
    dump_raw(outputs, "output");
  }
  if (flags.has("dumpProfile") || flags.has("exportProfile")) {
    const LayerTimes times = profile_layers(runners[0], std::max(timing.schedule.runs, 1));
    if (flags.has("dumpProfile")) print_profile(times);
    if (flags.has("exportProfile"))
      cli::write_text(flags.text("exportProfile"), profile_json(times));
  }
}

void execute(const Flags& flags) {
  if (flags.has("help")) return fmt::print("{}", help());
  capture_library_log(flags.has("verbose"));
  const Timing timing = parse_timing(flags);
  const Engines engines =
      flags.has("loadEngine")
          ? Engines{load(flags.text("loadEngine"), {.device = device_of(flags)})}
          : build_engines(flags);
  const Engine& engine = engines.timed;
  info("Stoker {} on {}, {}", version(), engine.device_name(), name_of(engine.precision()));
  describe_layers(engine, flags);
  if (!only_builds(flags)) infer(engines, flags, timing);
}

}  // namespace
}  // namespace stoker::trtexec

int main(int argc, char** argv) {
  using namespace stoker::trtexec;
  const std::vector<std::string> words(argv, argv + argc);
  const auto announce = [&](std::string_view state) {
    fmt::print("&&&& {} TensorRT.trtexec [TensorRT v{}] [b{}] # {}\n", state, NV_TENSORRT_VERSION,
               NV_TENSORRT_BUILD, fmt::join(words, " "));
    std::fflush(stdout);
  };
  announce("RUNNING");
  try {
    execute(Flags(std::span(words).subspan(1)));
  } catch (const std::exception& error) {
    write_log(Level::error, error.what());
    announce("FAILED");
    return 1;
  }
  announce("PASSED");
  return 0;
}
