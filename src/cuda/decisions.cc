#include "cuda/decisions.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/switches.h"
#include "cuda/backend.h"
#include "cuda/families/families.h"

namespace stoker::cuda {
namespace {

/// How many different sources are compiled for one decision. Choices that differ only in their
/// arguments come free.
constexpr size_t kSourcesTimed = 8;
/// The cost models are not wrong by more than this factor.
constexpr double kWorthTiming = 2;

std::shared_ptr<Loaded> generate(const Choice& choice) {
  return std::make_shared<Loaded>(Loaded{choice.name, choice.generate()});
}

/// The choices that the switches and the cache leave open.
Choices open_choices(const Site& site, const std::optional<std::string>& cached) {
  Choices choices = choices_for(site);
  if (choices.empty()) fail("The GPU has no kernel for this step: {}.", summary(site.step));
  if (const std::optional<std::string> wanted = debug_switch("kernel")) {
    const auto is_other = [&](const Choice& choice) {
      return choice.name.find(*wanted) == std::string::npos;
    };
    if (!std::ranges::all_of(choices, is_other)) std::erase_if(choices, is_other);
  }
  if (const std::optional<std::string> seed = debug_switch("pick")) {
    const std::string mixed = *seed + text(site.program, site.step);
    return {
        choices[seed->empty() ? 0 : checksum(std::as_bytes(std::span(mixed))) % choices.size()]};
  }
  const auto found = std::ranges::find(choices, cached.value_or(""), &Choice::name);
  return found != choices.end() && !debug_switch("retune") ? Choices{*found} : choices;
}

std::vector<Decision::Candidate> shortlist(const Choices& choices, size_t most_sources) {
  std::vector<Decision::Candidate> candidates;
  std::set<std::string> sources;
  for (const Choice& choice : choices) {
    if (!sources.empty() && (most_sources == 1 || choice.cost > kWorthTiming * choices[0].cost + 1))
      break;
    std::shared_ptr<Loaded> loaded = generate(choice);
    if (sources.size() < most_sources) sources.insert(loaded->kernel.source);
    if (sources.contains(loaded->kernel.source))
      candidates.push_back({{std::move(loaded)}, choice.cost});
  }
  return candidates;
}

}  // namespace

LoadedList Decision::complete(Candidate& candidate, const Settings& settings,
                              const program::Program& program) const {
  LoadedList added;
  for (const int step : std::span(steps).subspan(candidate.kernels.size())) {
    const Site site{settings, program, program.steps[step]};
    const Choices choices = choices_for(site);
    added.push_back(generate(*std::ranges::find(choices, candidate.name(), &Choice::name)));
  }
  candidate.kernels.insert(candidate.kernels.end(), added.begin(), added.end());
  return added;
}

std::vector<Decision> list_decisions(const Settings& settings, const program::Program& program,
                                     std::string_view device, const Cache& cache, bool will_time) {
  std::string context =
      fmt::format("{} {} {} {} {}", device, settings.target.name(), settings.target.multiprocessors,
                  name_of(settings.precision), settings.is_wide);
  for (const int64_t size : program.typical) context += fmt::format(" {}", size);
  size_t most_sources = will_time ? kSourcesTimed : 1;
  if (const auto asked = debug_switch("candidates"))
    most_sources = asked->empty() ? kSourcesTimed : std::stoi(*asked);

  std::vector<Decision> decisions;
  std::map<std::string, size_t> places;
  for (int step = 0; step < program.steps.size(); ++step) {
    const std::string key = digest(context + text(program, program.steps[step]));
    const auto [place, is_new] = places.try_emplace(key, decisions.size());
    if (is_new) {
      const Site site{settings, program, program.steps[step]};
      const Choices choices = open_choices(site, cache.find(key));
      // Without NVRTC, an engine that was built with no GPU still has the cheapest choice's binary.
      decisions.push_back({.key = key,
                           .candidates = shortlist(
                               choices, choices.size() > 1 && has_compiler() ? most_sources : 1)});
    }
    decisions[place->second].steps.push_back(step);
  }
  return decisions;
}

}  // namespace stoker::cuda
