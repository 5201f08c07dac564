#include "cuda/backend.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/switches.h"
#include "cuda/fusion_rules.h"
#include "cuda/merges/merges.h"
#include "cuda/tuner.h"

namespace stoker::cuda {
namespace {

/// 32-bit indices serve tensors up to this size, with room for a tile that runs past the end.
constexpr int64_t kMostNarrowElements = (int64_t{1} << 31) - (1 << 20);

/// The sizes of all that a program's kernels index.
std::vector<Dim> indexed_counts(const program::Program& program) {
  std::vector<Dim> counts;
  const auto add = [&](const Dim& count) {
    if (std::ranges::count(counts, count) == 0) counts.push_back(count);
  };
  for (const program::Buffer& buffer : program.buffers) add(buffer.count);
  for (const program::Step& step : program.steps) {
    for (const program::Stage& stage : step.stages) {
      if (stage.as<ir::Attention>() != nullptr) continue;
      for (const program::Expression& operand : stage.operands) add(ir::product(operand.shape));
    }
  }
  return counts;
}

bool are_narrow(const std::vector<Dim>& counts, const ir::Sizes& sizes) {
  return std::ranges::all_of(
      counts, [&](const Dim& count) { return count.evaluate(sizes) <= kMostNarrowElements; });
}

struct Executable final : program::Executable {
  Executable(program::Program program, const Settings& settings)
      : compiled(std::move(program), settings.target) {
    if (!settings.is_wide) narrow_counts = indexed_counts(compiled.program);
  }

  const program::Program& program() const override { return compiled.program; }
  std::string describe(int step) const override { return compiled.steps[step]->name; }
  bool fits(const ir::Sizes& sizes) const override { return are_narrow(narrow_counts, sizes); }
  std::unique_ptr<program::Plan> bind(const ir::Sizes& sizes,
                                      program::Workspace& workspace) const override {
    return std::make_unique<Plan>(compiled, sizes, dynamic_cast<Workspace&>(workspace));
  }

  Compiled compiled;
  std::vector<Dim> narrow_counts;
};

Target target_for(const Device* device, const std::string& name) {
  if (device == nullptr) return Target::named(name);
  Target target = device->target();
  if (name.empty() || name == target.name()) return target;
  Target forced = Target::named(name);
  if (forced.architecture > target.architecture || forced.has_wgmma) {
    fail("Code for {} can't run on {} ({}).", name, device->name(), target.name());
  }
  forced.shared_bytes = std::min(forced.shared_bytes, target.shared_bytes);
  forced.as_ptx = true;
  return forced;
}

class Backend final : public program::Backend {
 public:
  explicit Backend(const Options& options)
      : device_(options.device ? &Device::at(*options.device) : nullptr),
        settings_{target_for(device_, options.target), options.precision},
        loader_(device_, settings_.target, cache_) {}

  std::string name() const override {
    return device_ != nullptr ? fmt::format("{} ({})", device_->name(), settings_.target.name())
                              : settings_.target.name();
  }

  std::unique_ptr<program::Executable> compile(const ir::Graph& graph, const ir::Sizes& typical,
                                               const program::Progress& progress) override {
    const std::lock_guard lock(compiling_);
    Settings settings = settings_;
    if (const auto count = debug_switch("multiprocessors"))
      settings.target.multiprocessors = std::stoi(*count);
    program::Program program = program::lower(graph, fusion_rules(settings), typical);
    settings.is_wide = !are_narrow(indexed_counts(program), typical);
    merge_steps(settings, program);
    auto executable = std::make_unique<Executable>(std::move(program), settings);
    choose_kernels(executable->compiled, settings, device_, loader_, cache_, progress);
    return executable;
  }

  std::unique_ptr<program::Workspace> make_workspace() const override {
    return std::make_unique<Workspace>(device());
  }
  std::shared_ptr<void> allocate(size_t bytes) const override { return device().allocate(bytes); }
  bool can_address(const void* address) const override {
    return device_of(address) == device().ordinal();
  }

  double floor_seconds(const program::Work& work) const override {
    if (device_ == nullptr) return 0;
    // Multiply-adds that a multiprocessor does in a cycle, on dense 16-bit operands.
    const Target& target = device_->target();
    const double half_rate = target.architecture == 90   ? 2048
                             : target.architecture == 80 ? 1024
                                                         : 512;
    double rate = half_rate;
    if (settings_.precision == Precision::tf32) rate /= 2;
    if (settings_.precision == Precision::fp32)
      rate = target.has_wgmma ? rate / 6 : target.architecture <= 80 ? 64 : 128;
    const double cycles =
        ((work.operations - work.byte_operations) / rate + work.byte_operations / (2 * half_rate)) /
        2 / target.multiprocessors;
    return std::max(cycles / device_->cycles_per_second(),
                    work.bytes / device_->bytes_per_second());
  }

  std::string save() const override { return cache_.save(); }
  void restore(std::string_view saved) override { cache_.restore(saved); }
  bool has_passed(std::string_view check) const override {
    return cache_.find(verdict_key(check)).has_value();
  }
  void record_pass(std::string_view check) const override {
    cache_.store(verdict_key(check), "passed");
  }

 private:
  std::string verdict_key(std::string_view check) const {
    return digest(save().append(name()).append(check));
  }

  Device& device() const {
    if (device_ == nullptr)
      fail("This engine was built for {} without a GPU. Save it, and load it on one.", name());
    return *device_;
  }

  Device* device_;
  Settings settings_;
  Cache cache_;
  std::mutex compiling_;
  Loader loader_;
};

}  // namespace

std::unique_ptr<program::Backend> make_backend(const Options& options) {
  return std::make_unique<Backend>(options);
}

}  // namespace stoker::cuda
