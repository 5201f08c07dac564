#include "engine/check/stand_in.h"

#include <array>
#include <utility>

#include "base/log.h"

namespace stoker::engine {
namespace {

/// Below this, a run takes less time than a compilation.
constexpr double kLeastOperations = 2e10;

/// Bounds on the batch and on other open axes, from the tightest.
struct Bounds {
  int64_t batch, other;
};
constexpr std::array<Bounds, 4> kBounds = {{{3, 64}, {3, 256}, {3, INT64_MAX}, {17, INT64_MAX}}};

/// Each step with its kernel, less the sizes of its tiles.
std::vector<std::string> kernels_of(const program::Executable& executable) {
  std::vector<std::string> kernels;
  for (const program::Step& step : executable.program().steps) {
    const std::string name = executable.describe(static_cast<int>(kernels.size()));
    kernels.push_back(summary(step) + name.substr(0, name.find(", tiles")));
  }
  return kernels;
}

double operations_of(const program::Program& program) {
  double operations = 0;
  for (const program::Step& step : program.steps)
    operations += work_of(program, step, program.typical).operations;
  return operations;
}

}  // namespace

std::optional<Executables::Entry> stand_in_for(const Engine::State& engine,
                                               const Executables::Entry& entry) {
  if (operations_of(entry.executable->program()) < kLeastOperations) return std::nullopt;
  const std::optional<int> batch = batch_symbol(engine.graph());
  ir::Sizes tried;
  for (const Bounds& bounds : kBounds) {
    Executables::Entry small{entry.pins, entry.typical};
    for (int i = 0; i < small.typical.size(); ++i) {
      small.typical[i] = std::min(small.typical[i], i == batch ? bounds.batch : bounds.other);
      if (small.pins[i] != kOpen) small.pins[i] = small.typical[i];
    }
    if (small.typical == entry.typical) break;
    if (std::exchange(tried, small.typical) == small.typical || !is_valid(engine.graph(), tried))
      continue;
    const ir::Graph graph = optimized_for(engine.graph(), small.pins);
    small.executable = engine.device.backend->compile(graph, small.typical, {});
    if (kernels_of(*small.executable) != kernels_of(*entry.executable)) continue;
    log(Severity::verbose, "Checking at the sizes {}, which reach the same kernels.",
        to_string(small.typical));
    return small;
  }
  return std::nullopt;
}

}  // namespace stoker::engine
