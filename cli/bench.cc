// `stoker bench`

#include <fmt/core.h>

#include <future>

#include "cli/common/text.h"
#include "cli/results.h"
#include "cli/subject.h"
#include "cli/tables.h"

namespace stoker::cli {
namespace {

/// Each step's median over a few runs.
std::vector<StepInfo> profile_steps(Runner& runner) {
  constexpr int kRuns = 5;
  const std::vector<std::vector<StepInfo>> runs = runner.profile(kRuns);
  std::vector<StepInfo> steps = runs.front();
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i].seconds =
        Distribution::of(runs, [i](const auto& run) { return run[i].seconds; }).median();
  }
  return steps;
}

/// All runners repeat at once, since races show under contention.
bool all_repeat_exactly(std::span<Runner> runners, int count) {
  std::vector<std::future<bool>> threads;
  for (Runner& runner : runners) {
    threads.push_back(std::async(std::launch::async, &Runner::repeats_exactly, &runner, count));
  }
  return std::ranges::all_of(threads, [](std::future<bool>& thread) { return thread.get(); });
}

void print_result(const Engine& engine, const BenchResult& result, int repeats) {
  fmt::print("{}, at {}\n", engine_line(engine), shapes_line(engine, result.shapes));
  if (!result.steps.empty()) print_steps(result.steps, /*timed=*/true);
  const Distribution seconds = result.seconds();
  fmt::print("median      {:.1f} us (min {:.1f}, mean {:.1f}, p99 {:.1f}; {} runs)\n",
             seconds.median() * 1e6, seconds.min() * 1e6, seconds.mean() * 1e6,
             seconds.percentile(99) * 1e6, result.measurement.samples.size());
  fmt::print("throughput  {:.1f} runs/s on {} context{}\n", result.measurement.runs_per_second(),
             result.contexts, result.contexts == 1 ? "" : "s");
  if (engine.device() != "cpu") {
    fmt::print("enqueue     {:.1f} us on the host\n", result.enqueue_seconds() * 1e6);
  }
  fmt::print("scratch     {:.3f} MB a context\n", result.scratch_bytes / 1e6);
  if (result.identical) {
    fmt::print("bits        {} in {} runs\n", *result.identical ? "identical" : "DIFFER", repeats);
  }
}

}  // namespace

int bench(const Options& options) {
  const Subject subject(options);
  const Inputs given = read_inputs(subject.model(), options.inputs);
  const Engine engine = subject.engine({&given, 1});
  const Inputs inputs = subject.complete(engine, given);
  std::vector<Runner> runners;
  for (int i = 0; i < options.contexts; ++i) runners.emplace_back(engine, inputs);

  BenchResult result{.shapes = subject.shapes(engine, inputs),
                     .contexts = options.contexts,
                     .measurement = measure(runners, {.warm_up_seconds = options.duration / 10,
                                                      .seconds = options.duration}),
                     .scratch_bytes = runners[0].context().scratch_bytes()};
  if (options.profile || !options.report.empty() || !options.trace.empty()) {
    result.steps = profile_steps(runners[0]);
  }
  if (options.repeat > 1) result.identical = all_repeat_exactly(runners, options.repeat);

  print_result(engine, result, options.repeat);
  if (!options.json.empty()) write_text(options.json, to_json(engine, result));
  if (!options.report.empty()) write_text(options.report, to_html(engine, result));
  if (!options.trace.empty()) write_text(options.trace, to_trace(engine, result));
  return result.identical.value_or(true) ? 0 : 1;
}

}  // namespace stoker::cli
