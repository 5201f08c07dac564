#include "fake_driver/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>

// These exist only under ThreadSanitizer.
extern "C" {
[[gnu::weak]] void AnnotateIgnoreSyncBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreSyncEnd(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesBegin(const char* file, int line);
[[gnu::weak]] void AnnotateIgnoreWritesEnd(const char* file, int line);
}

namespace stoker::fake {
namespace {

/// An Id is a tag that no host address has, an object's number, and an offset into the object.
constexpr Id kTag = 0x5A;
constexpr int kTagShift = 56, kOffsetBits = 32;

constexpr Id kThreadsStream = 2;

Id id_numbered(Id number) { return kTag << kTagShift | number << kOffsetBits; }

std::string_view name_of(Kind kind) {
  constexpr std::array kNames = {"allocation", "arena",  "set of pages", "stream",
                                 "event",      "module", "graph",        "executable graph"};
  return kNames[static_cast<int>(kind)];
}

std::mutex mutex;
Ledger ledger;

}  // namespace

void Clock::merge(const Clock& other) {
  for (const auto& [stream, count] : other.ticks_) ticks_[stream] = std::max(at(stream), count);
}

bool Clock::precedes(const Clock& one, const Clock& other) const {
  return std::ranges::all_of(ticks_, [&](const auto& entry) {
    return entry.second <= std::max(one.at(entry.first), other.at(entry.first));
  });
}

int64_t Clock::at(Id stream) const {
  const auto found = ticks_.find(stream);
  return found == ticks_.end() ? 0 : found->second;
}

void fault(std::string_view what) {
  fmt::print(stderr, "The fake CUDA driver found a fault: {}.\n", what);
  std::abort();
}

Ledger::~Ledger() {
  int streams = 0;
  for (const auto& [id, object] : objects_) {
    // The device's own stream lasts as long as the process.
    if (object.kind == Kind::stream && ++streams == 1) continue;
    fault(fmt::format("a leaked {}", name_of(object.kind)));
  }
}

Id Ledger::create(Object object) {
  const Id id = id_numbered(++created_);
  objects_.emplace(id, std::move(object));
  return id;
}

Object& Ledger::find(Id id, Kind kind) {
  const auto found = objects_.find(id);
  if (found == objects_.end() || found->second.kind != kind)
    fault(fmt::format("use of a destroyed or unknown {}", name_of(kind)));
  return found->second;
}

void Ledger::destroy(Id id, Kind kind) {
  const Object& object = find(id, kind);
  // CUDA lets streams, events and graphs go while their work is in flight.
  if (kind == Kind::memory || kind == Kind::module) expect_idle(object);
  objects_.erase(id);
}

bool Ledger::is_on_device(Id address) { return address >> kTagShift == kTag; }

Id Ledger::start_of(Id address) { return address >> kOffsetBits << kOffsetBits; }

Object& Ledger::memory_at(Id address, size_t bytes) {
  const auto found = objects_.find(start_of(address));
  if (found == objects_.end()) fault("use of freed memory");
  if (address - found->first + bytes > found->second.size) fault("use of memory past its end");
  return found->second;
}

Clock& Ledger::enqueue(Id stream) {
  thread_local Object threads_stream{.kind = Kind::stream, .is_blocking = true};
  thread_local const Id threads_number = ++created_;
  if (stream < kThreadsStream) {
    default_stream_.merge(blocking_streams_);
    default_stream_.tick(0);
    return default_stream_;
  }
  Object& object = stream == kThreadsStream ? threads_stream : find(stream, Kind::stream);
  object.work.tick(stream == kThreadsStream ? threads_number : stream);
  if (object.is_blocking) {
    object.work.merge(default_stream_);
    blocking_streams_.merge(object.work);
  }
  return object.work;
}

void Ledger::expect_idle(const Object& object) const {
  if (!object.work.precedes(finished_))
    fault(fmt::format("release of a busy {}", name_of(object.kind)));
}

std::byte* Ledger::access(Id address, size_t bytes, const Clock& now, bool writes) {
  if (!is_on_device(address)) return reinterpret_cast<std::byte*>(address);
  Object& memory = memory_at(address, bytes);
  if (!memory.work.precedes(now, finished_)) fault("a copy races with other work");
  memory.work.merge(now);
  if (writes) memory.writes.merge(now);
  memory.content.resize(memory.size);
  return memory.content.data() + (address - start_of(address));
}

void Ledger::launch(const Kernel& kernel, const Clock& now) {
  find(kernel.module, Kind::module).work.merge(now);
  for (const Id address : kernel.addresses) {
    if (start_of(address) > id_numbered(created_)) continue;  // Integers that look like the tag.
    // Only in an arena are kernels known to write. Elsewhere they may share what they read.
    Object& memory = memory_at(address, 0);
    if (!(memory.kind == Kind::arena ? memory.work : memory.writes).precedes(now, finished_))
      fault("a kernel races with other work");
    memory.work.merge(now);
  }
}

Call::Call() {
  if (AnnotateIgnoreSyncBegin != nullptr) {
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  }
  mutex.lock();
}

Call::~Call() {
  mutex.unlock();
  if (AnnotateIgnoreSyncBegin != nullptr) {
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
  }
}

Ledger* Call::operator->() const { return &ledger; }

}  // namespace stoker::fake
