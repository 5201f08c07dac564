// onnx_cases DEVICE FOLDER runs each of ONNX's node tests in FOLDER, as test_nodes.py writes them,
// in one process. It prints a line for each: the name, and "ok" or what is wrong.

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>

#include "stoker/stoker.h"

namespace {

namespace fs = std::filesystem;
using stoker::Tensor;

std::string difference(const Tensor& output, const Tensor& expected, double rtol, double atol) {
  if (output.type() != expected.type() || output.shape() != expected.shape()) {
    return fmt::format("{} {}, not {} {}", name_of(output.type()),
                       stoker::to_string(output.shape()), name_of(expected.type()),
                       stoker::to_string(expected.shape()));
  }
  // As ONNX's own runner has it.
  if (output.type() == stoker::DataType::bfloat16) rtol = std::max(rtol, 0x1p-6);
  if (output.type() > stoker::DataType::float64) rtol = atol = 0;
  const Tensor got = output.cast(stoker::DataType::float64);
  const Tensor wanted = expected.cast(stoker::DataType::float64);
  for (size_t i = 0; i < got.count(); ++i) {
    const double a = got.values<double>()[i], b = wanted.values<double>()[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (std::isfinite(b) && std::abs(a - b) <= atol + rtol * std::abs(b)) continue;
    return fmt::format("element {} is {}, not {}", i, a, b);
  }
  return {};
}

std::string verdict(const fs::path& folder, const std::string& device) {
  const auto tensor = [&](std::string_view role, size_t index) {
    return stoker::read_tensor(folder / fmt::format("{}_{}.pb", role, index));
  };
  double rtol = 0, atol = 0;
  std::ifstream(folder / "tolerance.txt") >> rtol >> atol;

  // Passing through an engine file tests that for every primitive too.
  const std::string file = stoker::build(folder / "model.onnx", {.device = device}).serialize();
  const stoker::Engine engine =
      stoker::deserialize(std::as_bytes(std::span(file)), {.device = device});
  stoker::NamedTensors inputs;
  for (const auto& input : engine.inputs()) inputs.add(input.name, tensor("input", inputs.size()));
  const stoker::NamedTensors outputs = engine.context().run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string problem = difference(outputs[i], tensor("output", i), rtol, atol);
    if (!problem.empty()) return fmt::format("output {}: {}", i, problem);
  }
  return "ok";
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    fmt::print(stderr, "Usage: onnx_cases DEVICE FOLDER\n");
    return 2;
  }
  stoker::set_log_sink([](stoker::Severity, std::string_view) {});
  const std::set<fs::path> folders(fs::directory_iterator(argv[2]), {});
  for (const fs::path& folder : folders) {
    std::string result;
    try {
      result = verdict(folder, argv[1]);
    } catch (const stoker::Error& error) {
      result = error.what();
    }
    std::ranges::replace(result, '\n', ' ');
    fmt::print("{} {}\n", folder.filename().string(), result);
    std::fflush(stdout);
  }
}
