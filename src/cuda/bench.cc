#include "cuda/bench.h"

#include <algorithm>
#include <numeric>

#include "base/math.h"

namespace stoker::cuda {
namespace {

/// Ordinary values in every float type. Zeros would draw less power, and flatter some kernels.
constexpr unsigned kFiller = 0x3C75B9A3;

constexpr double kLongRun = 1e-3;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

Bench::Bench(const Compiled& compiled, Device& device)
    : compiled_(compiled),
      scope_(device),
      workspace_(device),
      plan_(compiled, compiled.program.typical, workspace_) {
  workspace_.ignore_faults();
  auto* const stream = static_cast<CUstream>(workspace_.stream());
  const auto fill = [&](CUdeviceptr memory, size_t bytes, unsigned word) {
    if (bytes >= 4) check(cu().cuMemsetD32Async(memory, word, bytes / 4, stream), "fill memory");
  };
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  for (const program::Buffer& buffer : compiled.program.buffers) {
    if (buffer.port < 0) continue;
    const size_t bytes = round_up(buffer.count.evaluate(compiled.program.typical) *
                                      static_cast<int64_t>(size_of(buffer.type)),
                                  4);
    void* memory = ports_.emplace_back(device.allocate(bytes)).get();
    fill(address_of(memory), bytes, is_float(buffer.type) ? kFiller : 0);
    const auto put = [&](auto& list) {
      list.resize(std::max<size_t>(list.size(), buffer.port + 1));
      list[buffer.port] = memory;
    };
    buffer.kind == program::Buffer::Kind::input ? put(inputs) : put(outputs);
  }
  fill(workspace_.arena().reserve(0), plan_.arena_bytes(), kFiller);
  plan_.set_ports({inputs, outputs});
}

std::vector<double> Bench::time(int runs, const std::function<const LaunchGraph*()>& next) {
  std::vector<double> seconds =
      workspace_.time(runs, [&] { next()->run(static_cast<CUstream>(workspace_.stream())); });
  spent_ += std::reduce(seconds.begin(), seconds.end());
  return seconds;
}

double Bench::median(const LaunchGraph& graph, int runs) {
  return median_of(time(runs, [&] { return &graph; }));
}

double Bench::lead(const LaunchGraph& a, const LaunchGraph& b) {
  // Each runs twice running, and only its second run counts: the first finds the other's code in
  // the caches.
  constexpr int kTurns = 3;
  int run = 0;
  const std::vector<double> seconds = time(4 * kTurns - 1, [&] { return run++ % 4 < 2 ? &a : &b; });
  std::vector<double> leads;
  for (size_t i = 0; i < seconds.size(); i += 4) leads.push_back(seconds[i + 2] - seconds[i]);
  // Long runs reach the power limit, where the clock wanders by more than most leads.
  return seconds[0] > kLongRun ? std::ranges::min(leads) : median_of(std::move(leads));
}

double Bench::time_step(int step, const Loaded& loaded) {
  const program::Work work =
      work_of(compiled_.program, compiled_.program.steps[step], compiled_.program.typical);
  const int links = work.operations > 1e10 || work.bytes > 5e7 ? 2 : 16;
  const LaunchGraph graph(workspace_.device(), std::vector(links, plan_.launch(step, loaded)),
                          chain(links), compiled_.overlaps);
  return median(graph, 3) / links;
}

}  // namespace stoker::cuda
