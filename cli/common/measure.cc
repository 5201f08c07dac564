#include "cli/common/measure.h"

#include <array>
#include <chrono>
#include <future>
#include <numeric>

namespace stoker::cli {
namespace {

/// Few enough that the driver's queue never fills, which would count as time to enqueue.
constexpr int kLongestBurst = 100;

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

bool same_bits(const Tensor& a, const Tensor& b) {
  const auto bytes = [](const Tensor& t) {
    return std::string_view(static_cast<const char*>(t.data()), t.bytes());
  };
  return a.shape() == b.shape() && bytes(a) == bytes(b);
}

std::vector<Sample> burst(Runner& runner, int count, bool transfers, const Stopwatch& clock) {
  const int phases = transfers ? 3 : 1;
  std::vector<Sample> samples;
  samples.reserve(count + 1);
  int call = 0;
  const std::vector<double> seconds = runner.context().time(count * phases, [&] {
    const int phase = call++ % phases;
    if (transfers && phase == 0) return runner.upload();
    if (transfers && phase == 2) return runner.download();
    const double start = clock.seconds();
    runner.enqueue();
    samples.push_back({start, clock.seconds() - start});
  });
  // Calls that only got the device going come first, and shift the phases of the timed ones.
  const int untimed = call - count * phases;
  samples.erase(samples.begin(), samples.end() - count);
  constexpr std::array kPhases{&Sample::upload, &Sample::compute, &Sample::download};
  for (int i = 0; i < count * phases; ++i) {
    samples[i / phases].*kPhases[transfers ? (untimed + i) % phases : 1] = seconds[i];
  }
  return samples;
}

std::vector<Sample> run_for(Runner& runner, double seconds, int runs, bool transfers,
                            const Stopwatch& clock) {
  std::vector<Sample> samples;
  while (std::ssize(samples) < runs || clock.seconds() < seconds) {
    const auto done = static_cast<double>(samples.size());
    const double in_time = done * (seconds - clock.seconds()) / clock.seconds();
    const double count = std::clamp<double>(std::max(in_time, runs - done), 1, kLongestBurst);
    std::ranges::copy(burst(runner, static_cast<int>(count), transfers, clock),
                      std::back_inserter(samples));
  }
  return samples;
}

Measurement run_all(std::span<Runner> runners, double seconds, int runs, bool transfers) {
  Measurement all;
  for (const Runner& runner : runners) all.runs -= runner.enqueued();
  const Stopwatch clock;
  std::vector<std::future<std::vector<Sample>>> threads;
  for (Runner& runner : runners) {
    // A lone runner stays on this thread, whose CPU workers are already started.
    const auto policy = runners.size() == 1 ? std::launch::deferred : std::launch::async;
    threads.push_back(
        std::async(policy, run_for, std::ref(runner), seconds, runs, transfers, clock));
  }
  for (auto& thread : threads) std::ranges::copy(thread.get(), std::back_inserter(all.samples));
  all.wall_seconds = clock.seconds();
  for (const Runner& runner : runners) all.runs += runner.enqueued();
  return all;
}

}  // namespace

Runner::Runner(const Engine& engine, std::vector<Tensor> host_inputs)
    : context_(engine.context()),
      host_inputs_(std::move(host_inputs)),
      inputs_(host_inputs_.size()),
      outputs_(engine.outputs().size()) {
  upload();
  run();
}

void Runner::upload() {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    context_.copy(host_inputs_[i], inputs_[i], context_.stream());
  }
}

void Runner::enqueue() {
  context_.enqueue(inputs_, outputs_, context_.stream());
  ++enqueued_;
}

void Runner::download() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    context_.copy(outputs_[i], host_outputs_[i], context_.stream());
  }
}

std::vector<Tensor> Runner::run() {
  enqueue();
  host_outputs_.clear();
  for (const Tensor& output : outputs_) host_outputs_.emplace_back(output.type(), output.shape());
  download();
  context_.wait(context_.stream());
  return host_outputs_;
}

bool Runner::repeats_exactly(int count) {
  const std::vector<Tensor> first = run();
  for (int i = 1; i < count; ++i) {
    if (!std::ranges::equal(first, run(), same_bits)) return false;
  }
  return true;
}

std::vector<std::vector<StepInfo>> Runner::profile(int count) {
  std::vector<std::vector<StepInfo>> runs(count);
  for (auto& steps : runs) steps = context_.profile(inputs_, outputs_);
  return runs;
}

Measurement measure(std::span<Runner> runners, const Schedule& schedule) {
  run_all(runners, schedule.warm_up_seconds, 0, schedule.transfers);
  return run_all(runners, schedule.seconds, std::max(schedule.runs, 1), schedule.transfers);
}

Distribution::Distribution(std::vector<double> values) : sorted_(std::move(values)) {
  std::ranges::sort(sorted_);
}

double Distribution::sum() const { return std::reduce(sorted_.begin(), sorted_.end()); }

double Distribution::median() const {
  return std::midpoint(sorted_[(sorted_.size() - 1) / 2], sorted_[sorted_.size() / 2]);
}

double Distribution::percentile(double percent) const {
  const auto above = static_cast<size_t>((100 - percent) * sorted_.size() / 100);
  return sorted_[sorted_.size() - 1 - std::min(above, sorted_.size() - 1)];
}

}  // namespace stoker::cli
