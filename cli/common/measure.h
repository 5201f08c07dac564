#pragma once

#include "stoker/engine.h"

// Timing an engine, for `stoker bench` and `trtexec`.

namespace stoker::cli {

/// A context with one set of inputs and outputs on its device.
class Runner {
 public:
  Runner(const Engine& engine, std::vector<Tensor> host_inputs);

  Context& context() { return context_; }
  /// These three queue their work on the context's stream.
  void upload();
  void enqueue();
  void download();
  int64_t enqueued() const { return enqueued_; }

  /// Runs once, and returns new tensors on the host.
  std::vector<Tensor> run();
  /// Whether `count` runs all give the same bits.
  bool repeats_exactly(int count);
  /// For each of `count` runs, its steps.
  std::vector<std::vector<StepInfo>> profile(int count);

 private:
  Context context_;
  std::vector<Tensor> host_inputs_, inputs_, outputs_, host_outputs_;
  int64_t enqueued_ = 0;
};

struct Schedule {
  double warm_up_seconds = 0.1, seconds = 1;
  /// The fewest runs of each runner.
  int runs = 10;
  /// Whether each run also copies its inputs from the host, and its outputs back.
  bool transfers = false;
};

/// One run, in seconds. `start` and `enqueue` are the host's times, and the others the device's.
struct Sample {
  double start = 0, enqueue = 0, upload = 0, compute = 0, download = 0;
};

struct Measurement {
  std::vector<Sample> samples;
  /// With the few that aren't timed.
  int64_t runs = 0;
  double wall_seconds = 0;

  double runs_per_second() const { return static_cast<double>(runs) / wall_seconds; }
};

/// Times runs back to back, with each runner on a thread of its own.
Measurement measure(std::span<Runner> runners, const Schedule& schedule);

/// Order statistics of at least one value.
class Distribution {
 public:
  explicit Distribution(std::vector<double> values);
  template <class Item, class Projection>
  static Distribution of(const std::vector<Item>& items, Projection projection) {
    std::vector<double> values(items.size());
    std::ranges::transform(items, values.begin(), projection);
    return Distribution(std::move(values));
  }

  double min() const { return sorted_.front(); }
  double max() const { return sorted_.back(); }
  double sum() const;
  double mean() const { return sum() / static_cast<double>(sorted_.size()); }
  double median() const;
  double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

}  // namespace stoker::cli
