// libFuzzer's entry points for each of Stoker's parsers, which `--parser=NAME` picks. Bad input may
// only throw stoker::Error.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "base/error.h"
#include "base/hash.h"
#include "cli/common/text.h"
#include "cli/input_flags.h"
#include "engine/file/engine_file.h"
#include "engine/profiles.h"
#include "flow/script.h"
#include "import/caffe/import.h"
#include "import/onnx/import.h"
#include "stoker/calibration.h"

namespace stoker {
namespace {

Bytes bytes_of(std::string_view input) { return engine::copy_of(std::as_bytes(std::span(input))); }

/// The path of a file in memory that holds `input`.
std::string as_file(std::string_view input) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, input.data(), input.size(), 0) != std::ssize(input))
    std::abort();
  return fmt::format("/proc/self/fd/{}", file);
}

/// What a build does first with any graph.
void examine(ir::Graph graph) {
  if (has_control(graph)) flow::write_script(graph);
  engine::size_range(engine::make_model(std::move(graph)).state().graph, {});
}

/// With no folder, external data is refused and no other file is opened.
void onnx(std::string_view input) { examine(import::import_onnx(bytes_of(input), std::nullopt)); }

/// A prototxt, a zero byte and a caffemodel.
void caffe(std::string_view input) {
  const size_t end = input.find('\0');
  import::caffe::Weights weights;
  if (end != std::string_view::npos) weights = import::caffe::read_weights(input.substr(end + 1));
  import::is_prototxt(input.substr(0, end));
  examine(import::import_caffe(input.substr(0, end), weights).graph);
}

/// The checksum and the size are mended, or hardly any input would get past them.
void engine_file(std::string_view input) {
  constexpr size_t kChecksumAt = 16, kSizeAt = 24;
  std::string file(input);
  if (const uint64_t size = file.size(); size >= kSizeAt + sizeof size) {
    std::memcpy(&file[kSizeAt], &size, sizeof size);
    const uint64_t sum = checksum(std::as_bytes(std::span(file).subspan(kSizeAt)));
    std::memcpy(&file[kChecksumAt], &sum, sizeof sum);
  }
  const engine::Recipe recipe = engine::decode_file(bytes_of(file)).recipe;
  const ir::Graph& graph = recipe.model.state().graph;
  for (const Profile& profile : recipe.profiles) engine::size_range(graph, profile);
  examine(graph);
}

void npy(std::string_view input) { read_tensor(as_file(input)).cast(DataType::float64); }

/// A --shape flag on each line.
void shapes(std::string_view input) {
  static const Model model = [] {
    ir::Builder builder;
    const ir::Dim batch = builder.symbol("batch");
    const ir::Shape image{batch, 3, builder.symbol("height"), builder.symbol("width")};
    builder.output("y", builder.input("x", DataType::float32, image));
    builder.input("x=ids:0", DataType::int64, {batch, builder.symbol("length")});
    builder.input("step", DataType::int64, {});
    return engine::make_model(builder.finish());
  }();
  const std::vector<std::string_view> lines = cli::split(input, "\n");
  const std::vector<std::string> flags(lines.begin(), lines.end());
  const ir::Graph& graph = model.state().graph;
  for (const Profile& profile : cli::parse_profiles(model, flags))
    engine::size_classes(graph, engine::size_range(graph, profile));
}

/// What it takes must also survive being written and read again.
void calibration(std::string_view input) {
  const Scales scales = parse_scales(input);
  if (parse_scales(format_scales(scales)) != scales) std::abort();
}

using Parser = void (*)(std::string_view);
Parser chosen = nullptr;

}  // namespace
}  // namespace stoker

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  using namespace stoker;
  const std::map<std::string, Parser> parsers{
      {"onnx", onnx}, {"caffe", caffe},   {"engine", engine_file},
      {"npy", npy},   {"shapes", shapes}, {"calibration", calibration}};
  for (const std::string_view argument : std::span(*arguments, *count)) {
    for (const auto& [name, parser] : parsers) {
      if (argument == "--parser=" + name) chosen = parser;
    }
  }
  if (chosen == nullptr) fail("Choose a parser, as in --parser=onnx.");
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    stoker::chosen({data, size});
  } catch (const stoker::Error&) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
