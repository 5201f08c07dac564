#include "program/schedule.h"

#include <algorithm>
#include <queue>

#include "base/error.h"

namespace stoker::program {

Precedence::Precedence(const std::vector<Step>& steps) : ancestors_(steps.size()) {
  for (size_t step = 0; step < steps.size(); ++step) {
    std::vector<uint64_t>& bits = ancestors_[step];
    bits.resize(step / 64 + 1);
    for (const int before : steps[step].after) {
      std::ranges::transform(ancestors_[before], bits, bits.begin(), std::bit_or{});
      bits[before / 64] |= uint64_t{1} << (before % 64);
    }
  }
}

void schedule(std::vector<Step>& steps) {
  std::vector<std::vector<int>> followers(steps.size());
  std::vector<size_t> waiting(steps.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  size_t count = 0;
  for (int step = 0; step < steps.size(); ++step) {
    if (steps[step].stages.empty()) continue;
    ++count;
    waiting[step] = steps[step].after.size();
    for (const int before : steps[step].after) followers[before].push_back(step);
    if (waiting[step] == 0) ready.push(step);
  }

  std::vector<Step> ordered;
  std::vector<int> places(steps.size());
  while (!ready.empty()) {
    const int step = ready.top();
    ready.pop();
    places[step] = static_cast<int>(ordered.size());
    ordered.push_back(std::move(steps[step]));
    for (int& before : ordered.back().after) before = places[before];
    for (const int follower : followers[step]) {
      if (--waiting[follower] == 0) ready.push(follower);
    }
  }
  if (ordered.size() != count) fail("Internal error: the program's steps wait for each other.");

  const Precedence precedence(ordered);
  for (Step& step : ordered) {
    std::ranges::sort(step.after, std::greater{});
    std::vector<int> direct;
    for (const int before : step.after) {
      const auto implies = [&](int kept) {
        return kept == before || precedence.precedes(before, kept);
      };
      if (std::ranges::none_of(direct, implies)) direct.push_back(before);
    }
    step.after.assign(direct.rbegin(), direct.rend());
  }
  steps = std::move(ordered);
}

}  // namespace stoker::program
