#include "cuda/plan.h"

#include <algorithm>
#include <utility>

#include "base/math.h"
#include "base/switches.h"

namespace stoker::cuda {
namespace {

using program::Buffer;

/// More would push the running step's own data out of L2.
constexpr size_t kMostPrefetched = 12 << 20;

bool is_port(const Buffer& buffer) {
  return buffer.kind == Buffer::Kind::input || buffer.kind == Buffer::Kind::output;
}

}  // namespace

Compiled::Compiled(program::Program lowered, const Target& target)
    : program(std::move(lowered)),
      memory(program),
      culprits(culprits_of(program)),
      overlaps(target.has_dependent_launch() && !debug_switch("no-overlap")),
      steps(program.steps.size()),
      backwards(steps.size()),
      successors(steps.size(), -1) {
  for (int step = 0; step < steps.size(); ++step) {
    const program::Step& described = program.steps[step];
    if (described.after.empty()) continue;
    const int before = described.after.back();
    // A step that moves little leaves L2 as it found it.
    const bool is_small = work_of(program, described, program.typical).bytes <
                          work_of(program, program.steps[before], program.typical).bytes / 16;
    backwards[step] = backwards[before] == is_small;
    if (successors[before] < 0) successors[before] = step;
  }
}

Plan::Plan(const Compiled& compiled, const ir::Sizes& sizes, Workspace& workspace)
    : compiled_(compiled),
      workspace_(workspace),
      first_step_(workspace.faults().enlist(compiled.culprits)),
      bound_{compiled.program, sizes} {
  const program::Program& program = compiled.program;
  const program::MemoryPlan::Layout layout = compiled.memory.layout(program, sizes);
  arena_bytes_ = layout.bytes;
  arena_ = workspace.arena().reserve(layout.bytes);
  for (program::BufferId id = 0; id < program.buffers.size(); ++id) {
    bound_.buffers.push_back(arena_ + layout.offsets[id]);
    if (is_port(program.buffers[id])) ports_.push_back(id);
  }
  const auto is_outer = [&](const Address& address) {
    return address.space == Address::Space::buffer && is_port(program.buffers[address.index]);
  };
  for (int step = 0; step < program.steps.size(); ++step) {
    const Kernel& kernel = compiled.steps[step]->kernel;
    if (std::ranges::any_of(kernel.addresses, is_outer) ||
        std::ranges::any_of(kernel.maps, is_outer, &TensorMap::address)) {
      outer_steps_.push_back(step);
    }
  }
}

bool Plan::set_ports(const program::Ports& ports) {
  bool moved = false;
  for (const program::BufferId id : ports_) {
    const Buffer& buffer = compiled_.program.buffers[id];
    const void* pointer =
        buffer.kind == Buffer::Kind::input ? ports.inputs[buffer.port] : ports.outputs[buffer.port];
    // An empty tensor may have any address, but a tensor map wants a real one.
    const bool is_usable = pointer != nullptr && address_of(pointer) % program::kPortAlignment == 0;
    const CUdeviceptr address = is_usable ? address_of(pointer) : arena_;
    moved |= std::exchange(bound_.buffers[id], address) != address;
  }
  return moved;
}

Launch Plan::launch(int step, const Loaded& loaded, CUdeviceptr stamp) const {
  Control control{.stamp = stamp,
                  .status = workspace_.status(),
                  .step = first_step_ + step,
                  .backwards = compiled_.backwards[step] ? 1 : 0};
  const int next = compiled_.successors[step];
  for (const Uploaded& weights :
       next >= 0 ? std::span(compiled_.steps[next]->weights) : std::span<const Uploaded>()) {
    if (weights.bytes <= control.ahead_bytes || weights.bytes > kMostPrefetched) continue;
    const int64_t blocks =
        std::clamp<int64_t>(loaded.kernel.grid.blocks.evaluate(bound_.sizes), 1, 128);
    control.ahead = address_of(weights.memory.get());
    control.ahead_bytes = static_cast<int32_t>(weights.bytes / 16 * 16);
    control.ahead_slice = static_cast<int32_t>(
        std::min<int64_t>(round_up(ceil_div(control.ahead_bytes, blocks), 128), 64 << 10));
  }
  return {loaded, bound_, control};
}

LaunchGraph Plan::graph() const {
  std::vector<Launch> launches;
  std::vector<std::vector<int>> after;
  for (int step = 0; step < compiled_.steps.size(); ++step) {
    launches.push_back(launch(step, *compiled_.steps[step]));
    after.push_back(compiled_.program.steps[step].after);
  }
  return {workspace_.device(), std::move(launches), after, compiled_.overlaps};
}

void Plan::run(const program::Ports& ports, Stream stream) {
  const Device::Scope scope(workspace_.device());
  const bool moved = set_ports(ports);
  if (!graph_) {
    graph_.emplace(graph());
  } else if (moved) {
    for (const int step : outer_steps_) graph_->update(step, bound_);
  }
  if (workspace_.is_capturing()) {
    graph_->run_plainly(static_cast<CUstream>(stream));
  } else {
    graph_->run(static_cast<CUstream>(stream));
  }
}

std::vector<double> Plan::profile(const program::Ports& ports, Stream stream) {
  // The steps run in one line, overlapped as they really are, and each notes when its inputs are
  // ready. One more round marks the end of the last.
  constexpr size_t kRounds = 8;
  const size_t count = compiled_.steps.size();
  std::vector<double> seconds(count);
  if (count == 0) return seconds;
  run(ports, stream);
  const Device::Scope scope(workspace_.device());
  std::vector<uint64_t> stamps((kRounds + 1) * count);
  const std::shared_ptr<void> memory = workspace_.device().upload(std::as_bytes(std::span(stamps)));
  std::vector<Launch> launches;
  for (size_t i = 0; i < stamps.size(); ++i) {
    const auto step = static_cast<int>(i % count);
    launches.push_back(
        launch(step, *compiled_.steps[step], address_of(memory.get()) + i * sizeof(uint64_t)));
  }
  const LaunchGraph line(workspace_.device(), std::move(launches), chain(stamps.size()),
                         compiled_.overlaps);
  line.run(static_cast<CUstream>(stream));
  workspace_.copy(stamps.data(), memory.get(), stamps.size() * sizeof(uint64_t), stream);
  workspace_.wait(stream);

  for (size_t i = stamps.size() - 1; i-- > 0;) {
    if (stamps[i] == 0) stamps[i] = stamps[i + 1];  // An empty step.
  }
  for (size_t step = 0; step < count; ++step) {
    std::vector<int64_t> samples;
    for (size_t i = step; i < kRounds * count; i += count)
      samples.push_back(static_cast<int64_t>(stamps[i + 1] - stamps[i]));
    std::ranges::sort(samples);
    seconds[step] = 1e-9 * static_cast<double>(samples[kRounds / 2]);
  }
  return seconds;
}

}  // namespace stoker::cuda
