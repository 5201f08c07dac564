#include "engine/int8/rounding.h"

#include <algorithm>
#include <cmath>

namespace stoker::engine {
namespace {

struct Rounded {
  float* weight;
  /// In steps.
  double code, error;
};

void round_together(std::span<Rounded> group, double step) {
  double total = 0;
  for (Rounded& it : group) {
    const double exact = *it.weight / step;
    it.code = std::rint(exact);
    total += it.error = it.code - exact;
  }
  const double sign = total < 0 ? -1 : 1;
  const std::span turned = group.first(std::lrint(total * sign));
  if (!turned.empty()) {
    std::ranges::nth_element(group, turned.end() - 1, {}, [&](const Rounded& it) {
      return std::pair(-it.error * sign, it.weight);
    });
  }
  for (Rounded& it : turned) it.code -= sign;
  for (const Rounded& it : group) *it.weight = static_cast<float>(it.code * step);
}

}  // namespace

std::vector<double> finest_steps(passes::Filters& weights) {
  std::vector<double> steps;
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    float peak = 0;
    for (const float weight : weights.row(channel)) {
      peak = std::isnan(weight) ? INFINITY : std::max(peak, std::abs(weight));
    }
    steps.push_back(double{peak} / INT8_MAX);
  }
  return steps;
}

void round_weights(passes::Filters& weights, std::span<const double> steps, int64_t taps) {
  std::vector<Rounded> group(taps > 1 ? taps : weights.depth);
  const int64_t groups = weights.depth / std::ssize(group);
  for (int64_t channel = 0; channel < weights.count(); ++channel) {
    if (!std::isnormal(steps[channel])) continue;
    const std::span<float> row = weights.row(channel);
    for (int64_t first = 0; first < groups; ++first) {
      for (size_t i = 0; i < group.size(); ++i) group[i].weight = &row[first + i * groups];
      round_together(group, steps[channel]);
    }
  }
}

}  // namespace stoker::engine
