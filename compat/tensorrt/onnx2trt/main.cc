// onnx2trt: an ONNX model to an engine file.

#include <getopt.h>

#include "cli/common/errors.h"
#include "cli/common/text.h"
#include "compat/tensorrt/src/conventions.h"

namespace stoker::tensorrt {
namespace {

using cli::fail;
using cli::UsageError;

constexpr const char* kUsage = R"(Usage: onnx2trt MODEL.onnx [OPTION...]
  -o FILE   write the engine; without it the model is only checked
  -b ROWS   the largest batch, even if the model fixes it at 1 (default: the model's own)
  -d BITS   32 (default) or 16
  -l        list the layers
  -w BYTES, -g, -q, -v
            accepted, with no effect
  -V        print the version
)";

struct Request {
  std::string model, output;
  int64_t rows = 1;
  bool fp16 = false, list_layers = false;
};

/// Nothing if an option has been answered already.
std::optional<Request> parse(int argc, char** argv) {
  Request request;
  for (int flag = 0; (flag = getopt(argc, argv, "o:b:d:w:lgqvVh")) != -1;) {
    switch (flag) {
      case 'o': request.output = optarg; break;
      case 'b': request.rows = cli::parse_number<int64_t>("-b", optarg, 1); break;
      case 'd': {
        const auto bits = cli::parse_number<int64_t>("-d", optarg, 0);
        if (bits != 16 && bits != 32) fail<UsageError>("-d takes 16 or 32, not {}.", bits);
        request.fp16 = bits == 16;
        break;
      }
      case 'l': request.list_layers = true; break;
      case 'V': fmt::print("Stoker {}\n", version()); return std::nullopt;
      case 'h': fmt::print("{}", kUsage); return std::nullopt;
      case '?': fail<UsageError>("That option is unknown or lacks its value.");
      default: break;
    }
  }
  if (argc - optind != 1) fail<UsageError>("Name one model.");
  request.model = argv[optind];
  return request;
}

void convert(const Request& request) {
  const Model model = Model::read(request.model);
  fmt::print("Parsed {}: {} nodes\n", request.model, model.node_count());
  if (request.output.empty() && !request.list_layers) return;
  if (!request.output.empty()) cli::check_destination(request.model, request.output);

  BuildOptions options{.precision = choose_precision(request.fp16, false, true)};
  if (request.rows > 1) apply_max_batch(model, request.rows, options);
  const Engine engine = build(model, options);
  if (request.list_layers) {
    for (const StepInfo& step : engine.steps(engine.typical_shapes())) {
      fmt::print("{}\n", cli::printable(layer_name(step)));
    }
  }
  if (!request.output.empty()) engine.save(request.output);
  fmt::print("All done\n");
}

}  // namespace
}  // namespace stoker::tensorrt

int main(int argc, char** argv) {
  using namespace stoker;
  try {
    if (const auto request = tensorrt::parse(argc, argv)) tensorrt::convert(*request);
    return 0;
  } catch (const cli::UsageError& error) {
    fmt::print(stderr, "onnx2trt: {}\n{}", error.what(), tensorrt::kUsage);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "onnx2trt: {}\n", cli::printable(error.what()));
    return 1;
  }
}
