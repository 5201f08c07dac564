#include "cuda/tuner.h"

#include <algorithm>

#include "base/log.h"

#include "cuda/bench.h"
#include "cuda/decisions.h"

namespace stoker::cuda {
namespace {

/// A kernel's time depends on its neighbours: on whether it fits beside them, where its blocks then
/// land, and what is in L2. So those that are about the best alone are tried in place too.
constexpr double kWorthTrying = 1.45;
constexpr size_t kTriedInPlace = 10;
/// Steps that take less of the program than this are lost in its noise.
constexpr double kLeastShare = 0.005;
/// Each choice changes what is best for its neighbours, so they go round again while time lasts.
constexpr int kRounds = 2;
constexpr double kTryingSeconds = 3;

bool is_open(const Decision& decision) { return decision.candidates.size() > 1; }

class Tuner {
 public:
  Tuner(Compiled& compiled, const Settings& settings, Loader& loader,
        std::vector<Decision> decisions)
      : compiled_(compiled),
        settings_(settings),
        loader_(loader),
        decisions_(std::move(decisions)) {}

  const std::vector<Decision>& decisions() const { return decisions_; }

  void load(const program::Progress& progress) {
    LoadedList kernels;
    for (Decision& decision : decisions_) {
      decision.complete(decision.candidates[0], settings_, compiled_.program);
      for (const Decision::Candidate& candidate : decision.candidates) {
        kernels.insert(kernels.end(), candidate.kernels.begin(), candidate.kernels.end());
      }
    }
    loader_.load(kernels, progress);
    for (Decision& decision : decisions_) adopt(decision, 0);
  }

  void time(Device& device, const program::Progress& progress) {
    Bench bench(compiled_, device);
    const double whole = bench.time_program();
    size_t done = 0;
    const auto report = [&] {
      if (progress) progress("timing kernels", ++done, (1 + kRounds) * decisions_.size());
    };
    std::vector<Decision*> longest_first;
    for (Decision& decision : decisions_) {
      report();
      if (is_open(decision)) time_alone(decision, bench);
      longest_first.push_back(&decision);
    }
    const auto seconds = [](const Decision* decision) {
      return decision->candidates[0].seconds * static_cast<double>(decision->steps.size());
    };
    std::ranges::stable_sort(longest_first, std::greater{}, seconds);

    const double deadline = bench.spent() + kTryingSeconds;
    for (int round = 0; round < kRounds; ++round) {
      for (Decision* decision : longest_first) {
        report();
        if (seconds(decision) > kLeastShare * whole && bench.spent() < deadline)
          try_in_place(*decision, bench);
      }
    }
  }

 private:
  void adopt(Decision& decision, size_t index) {
    Decision::Candidate& candidate = decision.candidates[index];
    loader_.load(decision.complete(candidate, settings_, compiled_.program), {});
    for (size_t i = 0; i < decision.steps.size(); ++i)
      compiled_.steps[decision.steps[i]] = candidate.kernels[i];
  }

  void time_alone(Decision& decision, Bench& bench) {
    std::vector<Decision::Candidate>& candidates = decision.candidates;
    for (Decision::Candidate& candidate : candidates) {
      candidate.seconds = bench.time_step(decision.steps[0], *candidate.kernels[0]);
      log(Severity::verbose, "step {}: {}: cost {:.0f}, {:.2f} us", decision.steps[0],
          candidate.name(), candidate.cost, candidate.seconds * 1e6);
    }
    std::ranges::stable_sort(candidates, {}, &Decision::Candidate::seconds);
    adopt(decision, 0);
    const double limit = candidates[0].seconds * kWorthTrying;
    while (candidates.size() > 2 &&
           (candidates.size() > kTriedInPlace || candidates.back().seconds > limit))
      candidates.pop_back();
  }

  void try_in_place(Decision& decision, Bench& bench) {
    LaunchGraph best = bench.program();
    for (size_t i = 1; i < decision.candidates.size(); ++i) {
      adopt(decision, i);
      LaunchGraph other = bench.program();
      const double gain = bench.lead(other, best);
      log(Severity::verbose, "step {} in place: {}: {:+.2f} us", decision.steps[0],
          decision.candidates[i].name(), -gain * 1e6);
      if (gain <= 0) continue;
      best = std::move(other);
      std::swap(decision.candidates[0], decision.candidates[i]);
    }
    adopt(decision, 0);
  }

  Compiled& compiled_;
  const Settings& settings_;
  Loader& loader_;
  std::vector<Decision> decisions_;
};

}  // namespace

void choose_kernels(Compiled& compiled, const Settings& settings, Device* device, Loader& loader,
                    Cache& cache, const program::Progress& progress) {
  // Timing needs memory for the typical sizes, which a profile's largest may not leave.
  const size_t arena_bytes =
      compiled.memory.layout(compiled.program, compiled.program.typical).bytes;
  const bool will_time = device != nullptr && arena_bytes < device->memory_bytes() / 16;
  const std::string name = device != nullptr ? device->name() : "";
  Tuner tuner(compiled, settings, loader,
              list_decisions(settings, compiled.program, name, cache, will_time));
  tuner.load(progress);
  if (device != nullptr && std::ranges::any_of(tuner.decisions(), is_open))
    tuner.time(*device, progress);

  for (const Decision& decision : tuner.decisions()) {
    const Decision::Candidate& chosen = decision.candidates[0];
    if (device != nullptr && is_open(decision)) cache.store(decision.key, chosen.name());
    cache.keep(decision.key, chosen.name());
    loader.keep(*chosen.kernels[0]);
  }
}

}  // namespace stoker::cuda
