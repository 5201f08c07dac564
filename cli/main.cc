// The `stoker` command: its flags, and its exit status.

#include <CLI/CLI.hpp>

#include "cli/common/errors.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "stoker/engine.h"

namespace stoker::cli {
namespace {

constexpr int kBadInput = 1;
constexpr int kBadUsage = 2;

class Parser : public CLI::App {
 public:
  Parser() : App("Compiles a trained network and runs it on an NVIDIA GPU or the CPU.", "stoker") {
    set_version_flag("--version", std::string(stoker::version()));
    require_subcommand(1);
    add_run();
    add_build();
    add_bench();
    add_check();
    add_inspect();
  }

  int execute() const {
    log_to_terminal(options_.verbose);
    return chosen_(options_);
  }

 private:
  using Command = int (*)(const Options&);

  CLI::App& add_command(const char* name, const char* help, Command command) {
    CLI::App& app = *add_subcommand(name, help);
    app.callback([this, command] { chosen_ = command; });
    app.add_option("MODEL", options_.model, "An ONNX file or an engine file")->required();
    app.add_option("--weights", options_.weights, "The weights, if they are a second file");
    app.add_option("--device", options_.device, "cpu, cuda or cuda:N (default: a GPU, if any)");
    add_precision(app);
    app.add_option("--shape", options_.shapes, "NAME=1x3x224x224, or NAME=MIN/OPT/MAX")
        ->allow_extra_args(false);
    app.add_flag("--no-self-check", options_.skip_self_check,
                 "Don't compare a new engine with a plain FP32 run");
    app.add_option("--max-batch", options_.max_batch, "Rows for a model that fixes its batch at 1")
        ->check(CLI::Range(1, 1 << 20));
    app.add_option("--threads", options_.threads, "CPU threads (default: every core)")
        ->check(CLI::Range(0, 4096));
    app.add_option("--target", options_.target, "A GPU architecture, such as sm_90a");
    app.add_flag("-v,--verbose", options_.verbose, "Log each decision");
    add_int8_flags(app);
    add_picture_flags(app);
    return app;
  }

  /// An option that takes one of some names, and passes `set` what that stands for.
  template <class T>
  static void add_choice(CLI::App& app, const char* flag, const char* help,
                         const std::map<std::string, T>& named, auto set) {
    const auto choose = [named, set](const std::string& name) { set(named.at(name)); };
    app.add_option_function<std::string>(flag, choose, help)
        ->transform(CLI::IsMember(named, CLI::ignore_case));
  }

  void add_precision(CLI::App& app) {
    std::map<std::string, Precision> named;
    using enum Precision;
    for (const Precision p : {fp32, tf32, fp16, bf16, int8}) named.emplace(name_of(p), p);
    add_choice(app, "--precision", "Default: fp32", named,
               [this](Precision chosen) { options_.precision = chosen; });
  }

  void add_int8_flags(CLI::App& command) {
    CLI::App& app = *command.add_option_group("INT8", "Where --precision int8 gets its scales");
    CLI::Option* const samples = app.add_option("--calibrate", options_.calibrate,
                                                "A folder of typical pictures or tensors");
    app.add_option("--int8-tolerance", options_.int8_tolerance,
                   "The error in an output past which tensors stay in floats (default: 0.1)")
        ->check(CLI::NonNegativeNumber)
        ->needs(samples);
    app.add_option("--scales", options_.scales, "Read a TensorRT calibration cache instead")
        ->excludes(samples);
    app.add_option("--save-scales", options_.save_scales, "Write such a cache");
  }

  auto image_setter(auto field) {
    return [this, field](const auto& value) {
      (options_.image ? *options_.image : options_.image.emplace()).*field = value;
    };
  }

  void add_picture_flags(CLI::App& command) {
    CLI::App& app =
        *command.add_option_group("Pictures", "The model gets (pixel * scale - mean) / std");
    app.add_option("--image", options_.image_inputs, "Make this input take pictures of any size")
        ->allow_extra_args(false);
    app.add_option("--size", options_.size, "HEIGHTxWIDTH, if the model leaves that open");
    add_choice<Fit>(app, "--fit", "Default: stretch",
                    {{"stretch", Fit::stretch}, {"crop", Fit::crop}, {"letterbox", Fit::letterbox}},
                    image_setter(&ImageInput::fit));
    add_choice<Resize>(app, "--resize", "Default: bilinear",
                       {{"bilinear", Resize::bilinear}, {"antialiased", Resize::antialiased}},
                       image_setter(&ImageInput::resize));
    add_choice<bool>(app, "--layout", "The model's, if its shape doesn't tell",
                     {{"nchw", false}, {"nhwc", true}}, image_setter(&ImageInput::channels_last));
    add_choice<bool>(app, "--channels", "The model's order (default: rgb)",
                     {{"rgb", false}, {"bgr", true}}, image_setter(&ImageInput::bgr));
    app.add_option_function<double>("--crop-fraction", image_setter(&ImageInput::crop_fraction),
                                    "Such as 0.875, to resize to 256 and keep 224");
    app.add_option_function<double>("--fill", image_setter(&ImageInput::fill),
                                    "A letterbox's bars (default: 114)");
    app.add_option_function<double>("--scale", image_setter(&ImageInput::scale), "Default: 1/255");
    for (const auto& [flag, field] :
         {std::pair("--mean", &ImageInput::mean), std::pair("--std", &ImageInput::deviation)}) {
      app.add_option_function<std::vector<double>>(flag, image_setter(field),
                                                   "One number, or A,B,C")
          ->delimiter(',');
    }
  }

  void add_inputs(CLI::App& app) {
    app.add_option("-i,--input", options_.inputs,
                   "NAME=FILE: .npy, .pb, a picture or a folder of pictures")
        ->allow_extra_args(false);
  }

  void add_report_flags(CLI::App& app) {
    app.add_option("--repeat,--verify", options_.repeat, "Fail unless N runs give the same bits")
        ->check(CLI::Range(1, 1 << 30));
    app.add_option("--json", options_.json, "Write the results to this file");
  }

  void add_run() {
    CLI::App& app = add_command("run", "Run once and summarise the outputs", run);
    add_inputs(app);
    app.add_option("--output-dir", options_.output_dir, "Write output_0.npy, ... here");
    app.add_option("--labels", options_.labels,
                   "Print the top classes, named by this file's lines");
  }

  void add_build() {
    CLI::App& app = add_command("build", "Write an engine file", build);
    app.add_option("-o,--output", options_.output, "The engine file")->required();
    app.add_option("--samples", options_.data, "A folder of typical input_N, or of such folders");
  }

  void add_bench() {
    CLI::App& app = add_command("bench", "Time runs on the device", bench);
    add_inputs(app);
    app.add_option("--duration", options_.duration, "Seconds to time for (default: 1)")
        ->check(CLI::Range(0.0, 1e6));
    app.add_option("--contexts", options_.contexts, "Contexts at once, each on its own thread")
        ->check(CLI::Range(1, 1024));
    app.add_flag("--profile", options_.profile, "Also time each step");
    app.add_option("--report", options_.report, "Write an HTML page of the steps and the memory");
    app.add_option("--trace", options_.trace, "Write a trace for Perfetto");
    add_report_flags(app);
  }

  void add_check() {
    CLI::App& app = add_command("check", "Compare with expected outputs or the reference", check);
    add_inputs(app);
    app.add_option("--data", options_.data, "A folder of input_N and output_N, or of such folders")
        ->excludes("--input");
    app.add_option("--tolerance", options_.tolerance, "The largest |out - ref| / |ref| that passes")
        ->check(CLI::NonNegativeNumber);
    add_report_flags(app);
  }

  void add_inspect() {
    CLI::App& app = add_command("inspect", "Show inputs, outputs, steps and memory", inspect);
    app.add_flag("--graph", options_.graph, "Show the imported graph instead of the steps");
  }

  Options options_;
  Command chosen_ = nullptr;
};

int report(std::string_view message, int status) {
  print_note(fmt::format("error: {}", message));
  return status;
}

}  // namespace
}  // namespace stoker::cli

int main(int argc, char** argv) {
  using namespace stoker::cli;
  Parser parser;
  try {
    parser.parse(argc, argv);
    return parser.execute();
  } catch (const CLI::ParseError& error) {
    return parser.exit(error) == 0 ? 0 : kBadUsage;
  } catch (const UsageError& error) {
    return report(error.what(), kBadUsage);
  } catch (const std::bad_alloc&) {
    return report("There is not enough memory.", kBadInput);
  } catch (const std::exception& error) {
    return report(error.what(), kBadInput);
  }
}
