#include "cpu/team.h"

#include <omp.h>
#include <pthread.h>

#include <exception>
#include <numeric>
#include <utility>

#include "base/files.h"

namespace stoker::cpu {
namespace {

/// A forked child inherits OpenMP's record of the forking thread's workers but not the workers, and
/// would wait for them for ever. Threads that the child starts get their own.
bool has_lost_its_workers() {
  static thread_local bool lost = false;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { lost = true; });
  return lost;
}

}  // namespace

std::byte* Scratch::reserve(size_t bytes) {
  if (bytes > capacity_) {
    capacity_ = 0;
    data_.reset();
    data_ = allocate_bytes(bytes);
    capacity_ = bytes;
  }
  return data_.get();
}

Matrix Worker::take(int64_t rows, int64_t columns, DataType type) {
  if (taken_ == slots_.size()) slots_.emplace_back();
  std::byte* data = slots_[taken_++].reserve(rows * columns * size_of(type));
  return Matrix::dense(data, rows, columns, type);
}

Team::Team(int threads) : workers_(threads) {
  for (int i = 0; i < threads; ++i) workers_[i].number = i;
}

void Team::parallel_for(int64_t count, const std::function<void(int64_t, Worker&)>& body) {
  const auto run_share = [&](int thread, int threads) {
    Worker& worker = workers_[thread];
    const int64_t end = ceil_div(count * (thread + 1), threads);
    for (int64_t task = ceil_div(count * thread, threads); task < end; ++task) {
      worker.taken_ = 0;
      body(task, worker);
    }
  };
  if (count <= 1 || size() == 1 || has_lost_its_workers()) return run_share(0, 1);

  // Always the whole team: OpenMP ends the threads that a smaller one leaves out.
  std::exception_ptr error;
#pragma omp parallel num_threads(size())
  try {
    run_share(omp_get_thread_num(), omp_get_num_threads());
  } catch (...) {
#pragma omp critical(stoker_error)
    error = std::current_exception();
  }
  if (error) std::rethrow_exception(error);
}

Split Team::split(int64_t total, const Grain& grain, int64_t times) const {
  const int64_t needed = std::max<int64_t>(ceil_div(total, grain.most), 1);
  const int64_t even = round_up(needed, size() / std::gcd<int64_t>(size(), times));
  const int64_t count = std::max(needed, std::min(even, total / grain.least));
  return {total, round_up(ceil_div(total, count), grain.step)};
}

void Team::set_addresses(std::span<std::byte* const> addresses) {
  for (Worker& worker : workers_) worker.addresses = addresses;
}

std::optional<BadIndex> Team::take_bad_index() {
  std::optional<BadIndex> first;
  for (Worker& worker : workers_) {
    if (!worker.bad_index) continue;
    if (!first) first = worker.bad_index;
    worker.bad_index.reset();
  }
  return first;
}

SerialScope::SerialScope() : callers_threads_(omp_get_max_threads()) { omp_set_num_threads(1); }
SerialScope::~SerialScope() { omp_set_num_threads(callers_threads_); }

int default_threads() { return omp_get_max_threads(); }

}  // namespace stoker::cpu
