// `stoker check`

#include <fmt/core.h>

#include <cmath>

#include "cli/common/text.h"
#include "cli/data_sets.h"
#include "cli/results.h"
#include "cli/subject.h"
#include "cli/tables.h"
#include "stoker/calibration.h"

namespace stoker::cli {
namespace {

/// The coarser of the engine's precision and the output's type decides. Integers must be exact.
double default_tolerance(const Engine& engine, DataType type) {
  const Precision precision = engine.precision();
  if (type > DataType::float64) return 0;
  if (precision == Precision::int8 || is_quantized(engine.model()))
    return CalibrationOptions().tolerance;
  if (precision == Precision::bf16 || type == DataType::bfloat16) return 5e-2;
  return precision == Precision::fp32 && type != DataType::float16 ? 1e-4 : 1e-2;
}

/// Equal infinities and NaNs agree, and any other is an infinite error.
OutputCheck compare(const Tensor& output, const Tensor& expected) {
  if (output.shape() != expected.shape()) return {.error = INFINITY, .max_error = INFINITY};
  const Tensor wide_output = output.cast(DataType::float64);
  const Tensor wide_expected = expected.cast(DataType::float64);
  const std::span<double> out = wide_output.values<double>();
  const std::span<double> ref = wide_expected.values<double>();
  OutputCheck check;
  double difference = 0, norm = 0;
  for (size_t i = 0; i < ref.size(); ++i) {
    if (std::isfinite(ref[i])) norm += ref[i] * ref[i];
    if (out[i] == ref[i] || (std::isnan(out[i]) && std::isnan(ref[i]))) continue;
    const double error = std::isnan(out[i] - ref[i]) ? INFINITY : std::abs(out[i] - ref[i]);
    check.max_error = std::max(check.max_error, error);
    difference += error * error;
  }
  check.error = difference == 0 ? 0 : std::sqrt(difference / norm);
  return check;
}

void print_divergence(const Engine& engine, const NamedTensors& inputs, double limit) {
  // Integer outputs have a limit of 0, which the floats before them would all miss.
  const double tolerance = limit > 0 ? limit : default_tolerance(engine, DataType::float32);
  if (const std::optional<Divergence> found = engine.first_divergence(inputs, tolerance)) {
    fmt::print("  It first leaves the reference at {}. {}\n", printable(to_string(*found)),
               found->is_rounding ? "Rounding explains that." : "Rounding doesn't explain that.");
  }
}

SetCheck check_set(const Options& options, const Engine& engine, Context& context, DataSet set) {
  const NamedTensors inputs = with_names(engine.model(), set.inputs);
  const NamedTensors outputs = context.run(inputs);
  fmt::print("{}{}\n", printable(set.name), set.expected.empty() ? ", against the reference" : "");
  if (set.expected.empty()) {
    for (const auto& output : engine.model().evaluate(inputs))
      set.expected.push_back(output.tensor);
  }
  SetCheck result{set.name};
  std::optional<double> missed;
  for (const auto& [name, output] : outputs) {
    const Tensor& expected = set.expected[result.outputs.size()];
    const double limit = options.tolerance.value_or(default_tolerance(engine, output.type()));
    OutputCheck& check = result.outputs.emplace_back(compare(output, expected));
    check.name = name;
    // Near zero the expected values are noisy themselves, as ONNX Runtime's sigmoid is.
    check.passed = check.error <= limit || check.max_error <= limit / 100;
    if (!check.passed) missed = std::min(limit, missed.value_or(limit));
    const std::string finding = output.shape() != expected.shape()
                                    ? "the shape should be " + to_string(expected.shape())
                                    : fmt::format("error {:.2e} (limit {:g}), max {:.2e}",
                                                  check.error, limit, check.max_error);
    fmt::print("  {:<6} {} {}: {}\n", check.passed ? "ok" : "FAILED", printable(name),
               to_string(output.shape()), finding);
  }
  if (missed && options.json.empty()) print_divergence(engine, inputs, *missed);
  return result;
}

}  // namespace

int check(const Options& options) {
  // This is the more thorough check, and a build that refused would hide its findings.
  Options unchecked = options;
  unchecked.skip_self_check = true;
  const Subject subject(unchecked);
  std::vector<DataSet> sets =
      options.data.empty()
          ? std::vector<DataSet>{{options.inputs.empty() ? "random inputs" : "given inputs",
                                  read_inputs(subject.model(), options.inputs)}}
          : read_data_sets(subject.model(), options.data);
  std::vector<Inputs> samples;
  for (const DataSet& set : sets) samples.push_back(set.inputs);
  const Engine engine = subject.engine(samples);
  fmt::print("{}\n", engine_line(engine));

  Context context = engine.context();
  std::vector<SetCheck> results;
  for (DataSet& set : sets) {
    set.inputs = subject.complete(engine, set.inputs);
    results.push_back(check_set(options, engine, context, set));
  }
  if (options.repeat > 1) {
    const bool identical = Runner(engine, sets[0].inputs).repeats_exactly(options.repeat);
    fmt::print("The bits {} in {} runs.\n", identical ? "are identical" : "DIFFER", options.repeat);
    results[0].identical = identical;
  }

  if (!options.json.empty()) write_text(options.json, to_json(engine, results));
  const bool passed = std::ranges::all_of(results, &SetCheck::passed);
  fmt::print("{}\n", passed ? "passed" : "FAILED");
  return passed ? 0 : 1;
}

}  // namespace stoker::cli
