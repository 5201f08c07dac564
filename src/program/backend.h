#pragma once

#include <functional>
#include <memory>

#include "program/lower.h"

// What a device implements. A Backend and its Executables belong to an engine and are shared by
// threads. A Workspace and its Plans belong to one context.

namespace stoker::program {

/// Device addresses of a program's inputs and outputs, by port. Each is a multiple of
/// kPortAlignment, or anything for an empty tensor.
struct Ports {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
};
inline constexpr size_t kPortAlignment = 16;

/// An executable bound to one set of sizes. It must not outlive its executable or workspace, and
/// may be destroyed while its work is in flight.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Queues one run, between the workspace's `enter` and `leave`. The CPU finishes it first.
  virtual void run(const Ports& ports, Stream stream) = 0;
  /// Runs, waits, and returns the seconds that each step takes.
  virtual std::vector<double> profile(const Ports& ports, Stream stream) = 0;
  virtual size_t arena_bytes() const = 0;
};

/// A context's share of the device: its arena, its status and a stream. Destruction waits for its
/// work.
class Workspace {
 public:
  virtual ~Workspace() = default;
  /// The context's own stream, for calls that wait.
  virtual Stream stream() = 0;
  /// Bracket each call's work on `stream`. That orders it after the previous call's, whichever
  /// stream that used.
  virtual void enter(Stream stream) = 0;
  virtual void leave(Stream stream) noexcept = 0;
  /// Queues a copy between any two of host and device memory.
  virtual void copy(void* to, const void* from, size_t bytes, Stream stream) = 0;
  virtual void wait(Stream stream) = 0;
  /// Throws, once, what finished steps have reported, such as an index out of range.
  virtual void check_status() = 0;
  /// Calls `enqueue`, which queues work on `stream()`, `count` times back to back. Returns the
  /// seconds that the device took for each.
  virtual std::vector<double> time(int count, const std::function<void()>& enqueue) = 0;
};

/// A compiled program with its weights in place.
class Executable {
 public:
  virtual ~Executable() = default;
  /// The steps as they run.
  virtual const Program& program() const = 0;
  /// The kernel that runs a step, for people.
  virtual std::string describe(int step) const = 0;
  /// False if these sizes need an executable whose typical sizes are as large.
  virtual bool fits(const ir::Sizes& /*sizes*/) const { return true; }
  /// Grows the workspace's arena if need be. Never compiles.
  virtual std::unique_ptr<Plan> bind(const ir::Sizes& sizes, Workspace& workspace) const = 0;
};

/// Told how far a long phase has come. It may throw to stop the build.
using Progress = std::function<void(std::string_view phase, size_t done, size_t total)>;

/// One device at one precision, for one engine. Its executables share equal weights.
class Backend {
 public:
  virtual ~Backend() = default;
  /// Such as "NVIDIA H100 80GB HBM3 (sm_90a)".
  virtual std::string name() const = 0;
  /// Lowers an optimised graph by this device's rules, and compiles it. `progress` may be empty.
  virtual std::unique_ptr<Executable> compile(const ir::Graph& graph, const ir::Sizes& typical,
                                              const Progress& progress) = 0;
  virtual std::unique_ptr<Workspace> make_workspace() const = 0;
  /// Memory that steps can use. It may outlive the back end.
  virtual std::shared_ptr<void> allocate(size_t bytes) const = 0;
  /// Whether steps can use the memory at `address` where it is.
  virtual bool can_address(const void* address) const = 0;

  /// The least time that the device's peak rates allow for this work, or 0 if they are unknown.
  virtual double floor_seconds(const Work& /*work*/) const { return 0; }

  /// The kernels and choices of all that was compiled, which an engine file keeps. After `restore`,
  /// compiling the same graphs needs no compiler and no timing. Bytes from another build of Stoker
  /// or another device are ignored.
  virtual std::string save() const { return {}; }
  virtual void restore(std::string_view /*saved*/) {}

  /// A record, shared between processes, that all that was compiled passed the check of this name.
  virtual bool has_passed(std::string_view /*check*/) const { return false; }
  virtual void record_pass(std::string_view /*check*/) const {}
};

}  // namespace stoker::program
