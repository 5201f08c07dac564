#include "cuda/tuner.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/switches.h"
#include "cuda/backend.h"
#include "cuda/bench.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

/// How many different sources are compiled for one decision. Choices that differ only in their
/// arguments come free.
constexpr int kSourcesTimed = 6;
/// A short step's time depends on its neighbours, so its best few choices are tried in place too.
constexpr double kShortStep = 30e-6, kWorthTrying = 1.3;
constexpr size_t kTriedInPlace = 5;

struct Candidate {
  std::shared_ptr<Loaded> loaded;
  double cost = 0, seconds = 0;
};

/// Steps that differ only in their buffers.
struct Decision {
  std::string key;
  std::vector<int> steps;
  /// For the first step. The first candidate is the one in use.
  std::vector<Candidate> candidates;
};

class Tuner {
 public:
  Tuner(Compiled& compiled, const Settings& settings, Device* device, Loader& loader, Cache& cache,
        const program::Progress& progress)
      : compiled_(compiled),
        settings_(settings),
        device_(device),
        loader_(loader),
        cache_(cache),
        progress_(progress) {}

  void run() {
    group_steps();
    std::vector<std::shared_ptr<Loaded>> kernels;
    for (Decision& decision : decisions_) {
      list_candidates(decision);
      for (const Candidate& candidate : decision.candidates) kernels.push_back(candidate.loaded);
      add_repeats(decision, kernels);
    }
    loader_.load(kernels, progress_);

    const auto is_open = [](const Decision& decision) { return decision.candidates.size() > 1; };
    if (device_ != nullptr && std::ranges::any_of(decisions_, is_open)) time_candidates();
    for (const Decision& decision : decisions_) {
      const Loaded& chosen = *decision.candidates[0].loaded;
      if (device_ != nullptr && is_open(decision)) cache_.store(decision.key, chosen.name);
      if (device_ != nullptr) cache_.keep(decision.key, chosen.name);
      loader_.keep(chosen.kernel);
    }
  }

 private:
  Site site(int step) const {
    return {settings_, compiled_.program, compiled_.program.steps[step]};
  }

  /// Timing needs memory for the typical sizes, which a profile's largest may not leave.
  bool can_time() const {
    return device_ != nullptr && has_compiler() && arena_bytes_ < device_->memory_bytes() / 16;
  }

  void group_steps() {
    std::string context =
        fmt::format("{} {} {} {}", device_ != nullptr ? device_->name() : "",
                    settings_.target.name(), name_of(settings_.precision), settings_.is_wide);
    for (const int64_t size : compiled_.program.typical) context += fmt::format(" {}", size);
    std::map<std::string, size_t> places;
    for (int step = 0; step < compiled_.steps.size(); ++step) {
      const std::string key =
          digest(context + text(compiled_.program, compiled_.program.steps[step]));
      const auto [place, is_new] = places.try_emplace(key, decisions_.size());
      if (is_new) decisions_.push_back({key});
      decisions_[place->second].steps.push_back(step);
    }
  }

  static std::shared_ptr<Loaded> generate(const Choice& choice) {
    return std::make_shared<Loaded>(Loaded{choice.name, choice.generate()});
  }

  /// The choices that the switches and the cache leave open.
  Choices open_choices(const Decision& decision, const Site& first) const {
    Choices choices = choices_for(first);
    if (choices.empty()) fail("The GPU has no kernel for this step: {}.", summary(first.step));
    if (const std::optional<std::string> wanted = debug_switch("kernel")) {
      const auto is_other = [&](const Choice& choice) {
        return choice.name.find(*wanted) == std::string::npos;
      };
      if (!std::ranges::all_of(choices, is_other)) std::erase_if(choices, is_other);
    }
    if (const std::optional<std::string> seed = debug_switch("pick")) {
      const std::string mixed = *seed + text(compiled_.program, first.step);
      return {
          choices[seed->empty() ? 0 : checksum(std::as_bytes(std::span(mixed))) % choices.size()]};
    }
    const std::optional<std::string> cached =
        debug_switch("retune") ? std::nullopt : cache_.find(decision.key);
    const auto found = std::ranges::find(choices, cached.value_or(""), &Choice::name);
    return found != choices.end() ? Choices{*found} : choices;
  }

  void list_candidates(Decision& decision) const {
    const Site first = site(decision.steps[0]);
    const Choices choices = open_choices(decision, first);
    const std::optional<std::string> asked = debug_switch("candidates");
    const size_t usual = can_time() ? kSourcesTimed : 1;
    const size_t most = !asked ? usual : asked->empty() ? kSourcesTimed : std::stoi(*asked);
    std::set<std::string> sources;
    for (const Choice& choice : choices) {
      if (!sources.empty() && (most == 1 || choice.cost > choices[0].cost * 2 + 1)) break;
      std::shared_ptr<Loaded> loaded = generate(choice);
      if (sources.size() < most) sources.insert(loaded->kernel.source);
      if (sources.contains(loaded->kernel.source))
        decision.candidates.push_back({std::move(loaded), choice.cost});
    }
  }

  /// Gives all a decision's steps its first candidate, and adds those that aren't loaded to
  /// `kernels`.
  void add_repeats(const Decision& decision, std::vector<std::shared_ptr<Loaded>>& kernels) {
    const std::shared_ptr<Loaded>& chosen = decision.candidates[0].loaded;
    compiled_.steps[decision.steps[0]] = chosen;
    for (const int step : std::span(decision.steps).subspan(1)) {
      if (compiled_.steps[step] != nullptr && compiled_.steps[step]->name == chosen->name) continue;
      const Site repeat = site(step);
      const Choices choices = choices_for(repeat);
      compiled_.steps[step] =
          kernels.emplace_back(generate(*std::ranges::find(choices, chosen->name, &Choice::name)));
    }
  }

  void adopt(Decision& decision, size_t candidate) {
    std::swap(decision.candidates[0], decision.candidates[candidate]);
    const auto previous = compiled_.steps;  // Keeps the weights that the new kernels may share.
    std::vector<std::shared_ptr<Loaded>> kernels;
    add_repeats(decision, kernels);
    loader_.load(kernels, {});
  }

  void time_candidates() {
    Bench bench(compiled_, *device_);
    bench.time_program();  // Brings the clocks up.
    size_t done = 0;
    const auto report = [&] {
      if (progress_) progress_("timing kernels", ++done, 2 * decisions_.size());
    };
    for (Decision& decision : decisions_) {
      report();
      if (decision.candidates.size() == 1) continue;
      for (Candidate& candidate : decision.candidates) {
        candidate.seconds = bench.time_step(decision.steps[0], *candidate.loaded);
        log(Severity::verbose, "step {}: {}: cost {:.0f}, {:.2f} us", decision.steps[0],
            candidate.loaded->name, candidate.cost, candidate.seconds * 1e6);
      }
      std::ranges::stable_sort(decision.candidates, {}, &Candidate::seconds);
      adopt(decision, 0);
    }
    for (Decision& decision : decisions_) {
      report();
      if (decision.candidates.size() > 1 && decision.candidates[0].seconds < kShortStep)
        try_in_place(decision, bench);
    }
  }

  void try_in_place(Decision& decision, Bench& bench) {
    const double limit = decision.candidates[0].seconds * kWorthTrying;
    double best = bench.time_program();
    if (best > 200 * decision.candidates[0].seconds * static_cast<double>(decision.steps.size()))
      return;  // Lost in the noise.
    for (size_t i = 1; i < std::min(decision.candidates.size(), kTriedInPlace) &&
                       decision.candidates[i].seconds < limit;
         ++i) {
      const auto previous = compiled_.steps;
      adopt(decision, i);
      const double seconds = bench.time_program();
      log(Severity::verbose, "step {} in place: {}: {:+.2f} us of {:.1f}", decision.steps[0],
          decision.candidates[0].loaded->name, (seconds - best) * 1e6, best * 1e6);
      if (seconds < best) {
        best = seconds;
      } else {
        std::swap(decision.candidates[0], decision.candidates[i]);
        compiled_.steps = previous;
      }
    }
  }

  Compiled& compiled_;
  const Settings& settings_;
  Device* device_;
  Loader& loader_;
  Cache& cache_;
  const program::Progress& progress_;
  size_t arena_bytes_ = compiled_.memory.layout(compiled_.program, compiled_.program.typical).bytes;
  std::vector<Decision> decisions_;
};

}  // namespace

void choose_kernels(Compiled& compiled, const Settings& settings, Device* device, Loader& loader,
                    Cache& cache, const program::Progress& progress) {
  Tuner(compiled, settings, device, loader, cache, progress).run();
}

}  // namespace stoker::cuda
