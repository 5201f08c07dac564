#include "cpu/backend.h"

#include <chrono>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "cpu/kernels/kernel.h"
#include "cpu/kernels/weights.h"
#include "cpu/simd/simd.h"
#include "program/memory.h"

namespace stoker::cpu {
namespace {

using Kind = program::Buffer::Kind;

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// All work is done by the time a call returns, so there is nothing to order or to wait for.
struct Workspace final : program::Workspace {
  explicit Workspace(int threads) : team(threads) {}

  Stream stream() override { return nullptr; }
  void enter(Stream /*stream*/) override {}
  void leave(Stream /*stream*/) noexcept override {}
  void wait(Stream /*stream*/) override {}
  void copy(void* to, const void* from, size_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void check_status() override {
    if (!fault.empty()) throw Error(std::exchange(fault, {}));
  }
  std::vector<double> time(int count, const std::function<void()>& enqueue) override {
    std::vector<double> seconds(count);
    for (double& one : seconds) one = seconds_of(enqueue);
    return seconds;
  }

  Team team;
  Scratch arena;
  /// What `check_status` has yet to report.
  std::string fault;
};

/// What a back end and its executables share.
struct Device {
  int threads;
  DataType product_type;
  Weights weights;
};

class Executable final : public program::Executable {
 public:
  Executable(std::shared_ptr<Device> device, program::Program program,
             const program::Progress& progress)
      : device_(std::move(device)), program_(std::move(program)), memory_(program_) {
    // Making the kernels once packs their weights, which later binds then find.
    Team team(device_->threads);
    for (const program::Step& step : program_.steps) {
      const Kernels kernels = kernels_for(step, program_.typical, team);
      names_.push_back(kernels.empty() ? "nothing" : kernels.front()->name());
      if (progress) progress("Packing weights", names_.size(), program_.steps.size());
    }
  }

  const program::Program& program() const override { return program_; }
  std::string describe(int step) const override { return names_[step]; }
  std::unique_ptr<program::Plan> bind(const ir::Sizes& sizes,
                                      program::Workspace& workspace) const override;

  Kernels kernels_for(const program::Step& step, const ir::Sizes& sizes, Team& team) const {
    const SerialScope serial;
    const Binding binding{{program_, sizes}, team, device_->weights, device_->product_type};
    return make_kernels(binding, step.stages.front());
  }

  std::string explain(const BadIndex& bad, size_t step) const {
    return fmt::format("The index {} is out of range for an axis of {} elements, in {}.", bad.index,
                       bad.extent, nodes_of(program_, program_.steps[step]));
  }

 private:
  std::shared_ptr<Device> device_;
  program::Program program_;
  program::MemoryPlan memory_;
  std::vector<std::string> names_;
};

class Plan final : public program::Plan {
 public:
  Plan(const Executable& executable, const ir::Sizes& sizes, program::MemoryPlan::Layout layout,
       Workspace& workspace)
      : executable_(executable),
        workspace_(workspace),
        layout_(std::move(layout)),
        addresses_(executable.program().buffers.size()) {
    workspace.arena.reserve(layout_.bytes);
    for (const program::Step& step : executable.program().steps) {
      steps_.push_back(executable.kernels_for(step, sizes, workspace.team));
    }
  }

  void run(const program::Ports& ports, Stream /*stream*/) override {
    const SerialScope serial;
    locate(ports);
    for (size_t step = 0; step < steps_.size(); ++step) run_step(step);
  }

  std::vector<double> profile(const program::Ports& ports, Stream /*stream*/) override {
    const SerialScope serial;
    locate(ports);
    std::vector<double> seconds(steps_.size());
    for (size_t step = 0; step < steps_.size(); ++step) {
      seconds[step] = seconds_of([&] { run_step(step); });
    }
    return seconds;
  }

  size_t arena_bytes() const override { return layout_.bytes; }

 private:
  /// The arena may have moved since the last run. Kernels already know where constants are.
  void locate(const program::Ports& ports) {
    std::byte* arena = workspace_.arena.reserve(layout_.bytes);
    for (size_t id = 0; id < addresses_.size(); ++id) {
      const program::Buffer& buffer = executable_.program().buffers[id];
      void* address = nullptr;
      switch (buffer.kind) {
        case Kind::input: address = const_cast<void*>(ports.inputs[buffer.port]); break;
        case Kind::output: address = ports.outputs[buffer.port]; break;
        case Kind::scratch: address = arena + layout_.offsets[id]; break;
        case Kind::constant:
        case Kind::internal: break;
      }
      addresses_[id] = static_cast<std::byte*>(address);
    }
    workspace_.team.set_addresses(addresses_);
  }

  void run_step(size_t step) {
    for (const auto& kernel : steps_[step]) kernel->run(workspace_.team);
    const std::optional<BadIndex> bad = workspace_.team.take_bad_index();
    if (bad && workspace_.fault.empty()) workspace_.fault = executable_.explain(*bad, step);
  }

  const Executable& executable_;
  Workspace& workspace_;
  program::MemoryPlan::Layout layout_;
  std::vector<std::byte*> addresses_;
  std::vector<Kernels> steps_;
};

std::unique_ptr<program::Plan> Executable::bind(const ir::Sizes& sizes,
                                                program::Workspace& workspace) const {
  return std::make_unique<Plan>(*this, sizes, memory_.layout(program_, sizes),
                                static_cast<Workspace&>(workspace));
}

class Backend final : public program::Backend {
 public:
  Backend(int threads, DataType product_type)
      : device_(std::make_shared<Device>(threads, product_type)) {}

  std::string name() const override {
    return fmt::format("CPU ({}, {} thread{})", simd::instruction_set(), device_->threads,
                       device_->threads == 1 ? "" : "s");
  }

  std::unique_ptr<program::Executable> compile(const ir::Graph& graph, const ir::Sizes& typical,
                                               const program::Progress& progress) override {
    program::Program program = program::lower(graph, fusion_rules(), typical);
    device_->weights.share(program);
    return std::make_unique<Executable>(device_, std::move(program), progress);
  }

  std::unique_ptr<program::Workspace> make_workspace() const override {
    return std::make_unique<Workspace>(device_->threads);
  }
  std::shared_ptr<void> allocate(size_t bytes) const override { return allocate_bytes(bytes); }
  bool can_address(const void* /*address*/) const override { return true; }

 private:
  std::shared_ptr<Device> device_;
};

}  // namespace

std::unique_ptr<program::Backend> make_backend(Precision precision, int threads) {
  const bool rounds = precision == Precision::bf16 && has_fast_bfloat16();
  if (precision != Precision::fp32 && precision != Precision::int8 && !rounds) {
    log(Severity::info, "This CPU has no fast {} arithmetic, so the engine computes in fp32.",
        name_of(precision));
  }
  return std::make_unique<Backend>(threads > 0 ? threads : default_threads(),
                                   rounds ? DataType::bfloat16 : DataType::float32);
}

}  // namespace stoker::cpu
