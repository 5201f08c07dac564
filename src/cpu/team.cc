#include "cpu/team.h"

#include <omp.h>

#include <exception>
#include <numeric>
#include <tuple>

#include "base/files.h"

namespace stoker::cpu {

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

Team::Team(int threads) : workers_(threads), shares_(threads) {
  for (int i = 0; i < threads; ++i) workers_[i].number = i;
}

Team::~Team() { abandon_orphans(); }

void Team::abandon_orphans() {
  if (helpers_ && helpers_->is_orphaned()) std::ignore = helpers_.release();
}

void Team::parallel_for(int64_t count, const std::function<void(int64_t, Worker&)>& body) {
  const auto run = [&](int64_t task, Worker& worker) {
    worker.taken_ = 0;
    body(task, worker);
  };
  if (count <= 1 || size() == 1) {
    for (int64_t task = 0; task < count; ++task) run(task, workers_.front());
    return;
  }

  abandon_orphans();
  if (!helpers_) helpers_ = std::make_unique<Helpers>(size() - 1);
  for (int i = 0; i < size(); ++i) {
    shares_[i].next.store(ceil_div(count * i, size()), std::memory_order_relaxed);
    shares_[i].end = ceil_div(count * (i + 1), size());
  }
  std::atomic_flag failed;
  std::exception_ptr error;
  helpers_->offer([&](int thread) {
    const SerialScope serial;
    try {
      for (int i = 0; i < size(); ++i) {
        Share& share = shares_[(thread + i) % size()];
        while (share.next < share.end) {
          if (const int64_t task = share.next++; task < share.end) run(task, workers_[thread]);
        }
      }
    } catch (...) {
      if (!failed.test_and_set()) error = std::current_exception();
    }
  });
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
