#include "base/jobs.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace stoker {

void run_jobs(size_t count, const std::function<void(size_t)>& run,
              const std::function<void(size_t)>& announce) {
  // Neither NVRTC nor the memory gains much from more.
  static const size_t most_threads = std::min(std::thread::hardware_concurrency(), 8U);
  std::atomic<size_t> next = 0;
  const auto work = [&](bool announces) {
    try {
      for (size_t job = next++; job < count; job = next++) {
        if (announces) announce(job);
        run(job);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(most_threads, count); ++i) {
    helpers.push_back(std::async(std::launch::async, work, false));
  }
  work(announce != nullptr);
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace stoker
