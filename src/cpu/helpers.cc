#include "cpu/helpers.h"

#include <pthread.h>

#include <chrono>
#include <system_error>

#include "base/error.h"

namespace stoker::cpu {
namespace {

using namespace std::chrono_literals;

/// How many forks lie between the first process that asked and this one.
int count_forks() {
  static int forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

/// Most waits are far shorter than a sleep and a wake-up. Longer ones let other threads run.
bool spin_until(const auto& is_done) {
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 1ms) return false;
    if (waited > 100us) std::this_thread::yield();
  }
  return true;
}

}  // namespace

Helpers::Helpers(int count) : forks_(count_forks()) {
  try {
    for (int number = 1; number <= count; ++number)
      threads_.emplace_back(&Helpers::serve, this, number);
  } catch (const std::system_error& error) {
    stop();
    fail("Can't start {} threads: {}. Ask for fewer.", count + 1, error.what());
  }
}

Helpers::~Helpers() { stop(); }

void Helpers::stop() {
  stopping_ = true;
  ++offers_;
  offers_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

bool Helpers::is_orphaned() const { return forks_ != count_forks(); }

void Helpers::offer(const std::function<void(int)>& work) {
  work_ = &work;
  ++offers_;
  offers_.notify_all();
  work(0);
  // A helper counts itself busy before it looks for work, so it is either seen here or finds none.
  work_ = nullptr;
  while (!spin_until([this] { return busy_ == 0; })) std::this_thread::sleep_for(50us);
}

void Helpers::serve(int number) {
  for (uint32_t seen = 0;;) {
    if (!spin_until([&] { return offers_ != seen; })) offers_.wait(seen);
    seen = offers_;
    if (stopping_) return;
    ++busy_;
    if (const auto* work = work_.load()) (*work)(number);
    --busy_;
  }
}

}  // namespace stoker::cpu
