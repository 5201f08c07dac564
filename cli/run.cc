// `stoker run`

#include <fmt/format.h>

#include <cmath>
#include <filesystem>

#include "cli/common/errors.h"
#include "cli/common/text.h"
#include "cli/labels.h"
#include "cli/pictures.h"
#include "cli/subject.h"

namespace stoker::cli {
namespace {

/// All of a few values, or else their range and mean.
std::string summary(const Tensor& tensor) {
  constexpr size_t kFew = 10;
  if (tensor.count() <= kFew && tensor.type() > DataType::float64 &&
      tensor.type() != DataType::uint64) {
    const Tensor exact = tensor.cast(DataType::int64);
    return fmt::format("[{}]", fmt::join(exact.values<int64_t>(), ", "));
  }
  const Tensor wide = tensor.cast(DataType::float64);
  const std::span<double> values = wide.values<double>();
  if (values.size() <= kFew) return fmt::format("[{:.6g}]", fmt::join(values, ", "));

  size_t nans = 0, peak = 0;
  double low = INFINITY, high = -INFINITY, sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    nans += std::isnan(values[i]) ? 1 : 0;
    if (values[i] > high) peak = i;
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
    sum += values[i];
  }
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g} at {}{}", low, sum / values.size(), high,
                     peak, nans == 0 ? "" : fmt::format(", {} NaN", nans));
}

void print_summaries(const NamedTensors& outputs) {
  for (const auto& [name, tensor] : outputs) {
    fmt::print("{}: {} {}, {}\n", printable(name), name_of(tensor.type()),
               to_string(tensor.shape()), summary(tensor));
  }
}

std::optional<Assignment> folder_input(const Model& model, const Options& options) {
  std::optional<Assignment> found;
  for (const std::string& flag : options.inputs) {
    Assignment assignment = parse_assignment(model, flag);
    if (!std::filesystem::is_directory(assignment.value)) continue;
    if (found) fail<UsageError>("Only one input can be a folder.");
    found = std::move(assignment);
  }
  return found;
}

void write_outputs(const std::filesystem::path& folder, const NamedTensors& outputs) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("Can't make the folder {}: {}.", folder.string(), error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    write_tensor(folder / fmt::format("output_{}.npy", i), outputs[i]);
  }
}

}  // namespace

int run(const Options& options) {
  const Subject subject(options);
  Inputs inputs = read_inputs(subject.model(), options.inputs);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorInfo& input = subject.model().inputs()[i];
    if (inputs[i]) continue;
    fail("Input '{0}' ({1} {2}) is missing. Give it with --input {0}=FILE.", input.name,
         name_of(input.type), to_string(input.shape));
  }
  const auto labels =
      options.labels.empty() ? std::vector<std::string>() : read_labels(options.labels);
  const std::optional<Assignment> folder = folder_input(subject.model(), options);
  Context context = subject.engine({&inputs, 1}).context();
  const auto run_once = [&](const std::string& subfolder) {
    const NamedTensors outputs = context.run(with_names(subject.model(), inputs));
    labels.empty() ? print_summaries(outputs) : print_top_classes(outputs, labels);
    if (!options.output_dir.empty()) write_outputs(options.output_dir + '/' + subfolder, outputs);
  };
  if (!folder) {
    run_once("");
    return 0;
  }
  for (const std::string& file : picture_files(folder->value)) {
    inputs[folder->input] = read_input(subject.model().inputs()[folder->input], file);
    fmt::print("{}\n", printable(file));
    run_once(std::filesystem::path(file).filename());
  }
  return 0;
}

}  // namespace stoker::cli
