#include "cuda/bench.h"

#include <algorithm>

#include "base/math.h"

namespace stoker::cuda {
namespace {

/// Ordinary values in every float type. Zeros would draw less power, and flatter some kernels.
constexpr unsigned kFiller = 0x3C75B9A3;

}  // namespace

Bench::Bench(const Compiled& compiled, Device& device)
    : compiled_(compiled),
      scope_(device),
      workspace_(device),
      plan_(compiled, compiled.program.typical, workspace_) {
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

double Bench::median(const LaunchGraph& graph, int runs) {
  std::vector<double> seconds =
      workspace_.time(runs, [&] { graph.run(static_cast<CUstream>(workspace_.stream())); });
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

double Bench::time_step(int step, const Loaded& loaded) {
  const program::Work work =
      work_of(compiled_.program, compiled_.program.steps[step], compiled_.program.typical);
  const int links = work.operations > 1e10 || work.bytes > 5e7 ? 2 : 16;
  const LaunchGraph graph(workspace_.device(), std::vector(links, plan_.launch(step, loaded)),
                          chain(links), compiled_.overlaps);
  return median(graph, 3) / links;
}

double Bench::time_program() { return median(plan_.graph(), 7); }

}  // namespace stoker::cuda
