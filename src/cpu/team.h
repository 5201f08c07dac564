#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/math.h"
#include "cpu/helpers.h"
#include "cpu/matrix.h"

namespace stoker::cpu {

/// Memory that grows on demand and doesn't keep its contents when it does.
class Scratch {
 public:
  std::byte* reserve(size_t bytes);
  std::byte* data() const { return data_.get(); }

 private:
  std::shared_ptr<std::byte> data_;
  size_t capacity_ = 0;
};

struct BadIndex {
  int64_t index, extent;
};

/// What one thread has to itself while it runs a task.
class alignas(64) Worker {
 public:
  /// A dense matrix that lasts until the task ends.
  Matrix take(int64_t rows, int64_t columns, DataType type = DataType::float32);

  int number = 0;
  /// Where the running program's buffers are, by BufferId.
  std::span<std::byte* const> addresses;
  std::optional<BadIndex> bad_index;
  /// For the evaluator's registers and oneDNN's scratchpad, each needed only during one call.
  Scratch temporary;

 private:
  friend class Team;
  std::vector<Scratch> slots_;
  size_t taken_ = 0;
};

/// `total` items as `count` nearly equal ranges.
struct Split {
  int64_t total = 0, size = 1, count = 0;

  Split() = default;
  Split(int64_t total, int64_t size)
      : total(total), size(std::max<int64_t>(size, 1)), count(ceil_div(total, this->size)) {}
  Range operator[](int64_t index) const {
    return {index * size, std::min(size, total - index * size)};
  }
};

/// The sizes of a piece of work that is worth a task, and of one that still fits the cache.
struct Grain {
  int64_t least, most;
  /// Pieces but the last are multiples of this.
  int64_t step = 1;

  /// The same, counted in items of this size.
  Grain per(int64_t item) const {
    const int64_t divisor = std::max<int64_t>(item, 1);
    return {std::max<int64_t>(least / divisor, 1), std::max<int64_t>(most / divisor, 1)};
  }
};

/// For work that takes a few instructions an element.
inline constexpr Grain kElements = {.least = 8192, .most = 16384, .step = 64};

/// A context's threads. All of the back end's parallelism goes through here.
class Team {
 public:
  explicit Team(int threads);
  ~Team();

  int size() const { return static_cast<int>(workers_.size()); }

  /// Runs tasks 0 to `count` - 1. Each thread begins with one consecutive share, so it tends to
  /// read what it wrote in the step before, and then takes what is left of the others.
  void parallel_for(int64_t count, const std::function<void(int64_t task, Worker&)>& body);

  /// Divides `total` so that, `times` over, the pieces share out evenly among the threads.
  Split split(int64_t total, const Grain& grain, int64_t times = 1) const;

  void set_addresses(std::span<std::byte* const> addresses);
  /// One that a task has met since the last call.
  std::optional<BadIndex> take_bad_index();

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void abandon_orphans();

  std::vector<Worker> workers_;
  std::vector<Share> shares_;
  /// Started by the first call that needs them.
  std::unique_ptr<Helpers> helpers_;
};

/// While it lives, oneDNN plans and runs for the calling thread alone. Tasks are what is parallel.
class SerialScope {
 public:
  SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
  ~SerialScope();

 private:
  int callers_threads_;
};

/// The cores that the process may use, unless OMP_NUM_THREADS says otherwise.
int default_threads();

}  // namespace stoker::cpu
