#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

namespace stoker::cpu {

/// Threads that join in a caller's work if they are ready in time. An OpenMP region waits for every
/// thread, so on a busy machine each step of a network would wait for the scheduler.
class Helpers {
 public:
  explicit Helpers(int count);
  Helpers(const Helpers&) = delete;
  Helpers& operator=(const Helpers&) = delete;
  ~Helpers();

  /// Calls `work(0)` here, and `work(i)` on each helper i, from 1 up, that arrives before that
  /// returns. Waits for those. `work` must not throw.
  void offer(const std::function<void(int)>& work);

  /// Whether this is a forked child of the process that has the threads. The object must then be
  /// neither used nor destroyed.
  bool is_orphaned() const;

 private:
  void serve(int number);
  void stop();

  alignas(64) std::atomic<uint32_t> offers_ = 0;
  std::atomic<const std::function<void(int)>*> work_ = nullptr;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> busy_ = 0;
  int forks_;
  std::vector<std::thread> threads_;
};

}  // namespace stoker::cpu
