#pragma once

#include "cli/common/measure.h"

// What `bench` and `check` find, and the files that hold it.

namespace stoker::cli {

struct BenchResult {
  std::vector<Shape> shapes;
  int contexts = 1;
  Measurement measurement;
  size_t scratch_bytes = 0;
  /// Empty without --profile, --report or --trace.
  std::vector<StepInfo> steps;
  /// Absent without --repeat.
  std::optional<bool> identical;

  Distribution seconds() const { return Distribution::of(measurement.samples, &Sample::compute); }
  double enqueue_seconds() const {
    return Distribution::of(measurement.samples, &Sample::enqueue).median();
  }
};

struct OutputCheck {
  std::string name;
  /// |out - ref| / |ref| in the Euclidean norm, and the largest |out - ref|.
  double error = 0, max_error = 0;
  bool passed = false;
};

struct SetCheck {
  std::string name;
  std::vector<OutputCheck> outputs;
  std::optional<bool> identical;

  bool passed() const {
    return identical.value_or(true) && std::ranges::all_of(outputs, &OutputCheck::passed);
  }
};

std::string to_json(const Engine& engine, const BenchResult& result);
std::string to_json(const Engine& engine, std::span<const SetCheck> sets);

std::string to_html(const Engine& engine, const BenchResult& result);
/// The steps end to end, in the Trace Event format that Perfetto opens.
std::string to_trace(const Engine& engine, const BenchResult& result);

}  // namespace stoker::cli
