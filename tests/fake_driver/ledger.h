#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

// The fake driver runs no kernel. It keeps account of handles and of the order of queued work, and
// aborts at the first call that a real GPU could punish.

namespace stoker::fake {

/// A handle or a device address. None is used twice, and the host faults if it follows one.
using Id = uint64_t;

/// A point in the queued work: for each stream, how many of its operations come before.
class Clock {
 public:
  void tick(Id stream) { ++ticks_[stream]; }
  void merge(const Clock& other);
  /// Whether all that comes before this point comes before `one` or `other` too.
  bool precedes(const Clock& one, const Clock& other = {}) const;

 private:
  int64_t at(Id stream) const;

  std::map<Id, int64_t> ticks_;
};

enum class Kind { memory, arena, pages, stream, event, module, graph, executable };

struct Kernel {
  Id module;
  std::vector<Id> addresses;
};

struct Object {
  Kind kind;
  /// Of a stream or an event, the work that it follows. Of the rest, the work that uses it.
  Clock work;
  /// Whether a stream takes turns with the default one.
  bool is_blocking = false;
  /// Of memory, and of the mapped part of an arena.
  size_t size = 0;
  /// The copies into it, and what they have left.
  Clock writes;
  std::vector<std::byte> content;
  /// Of a graph or its executable.
  std::vector<Kernel> kernels;
};

[[noreturn]] void fault(std::string_view what);

class Ledger {
 public:
  /// Faults if the process has leaked a handle.
  ~Ledger();

  Id create(Object object);
  Object& find(Id id, Kind kind);
  void destroy(Id id, Kind kind);

  static bool is_on_device(Id address);
  /// The handle of the memory or arena that an address is in.
  static Id start_of(Id address);
  /// The memory or arena that holds all of these bytes.
  Object& memory_at(Id address, size_t bytes);

  /// Queues one operation, and returns the point just after it.
  Clock& enqueue(Id stream);
  void wait_for(const Clock& work) { finished_.merge(work); }
  /// Faults unless the host has waited for all the work that uses it.
  void expect_idle(const Object& object) const;

  /// Where an operation at `now` finds these bytes, which may be on the host.
  std::byte* access(Id address, size_t bytes, const Clock& now, bool writes);
  void launch(const Kernel& kernel, const Clock& now);

 private:
  std::map<Id, Object> objects_;
  Id created_ = 0;
  Clock finished_, default_stream_, blocking_streams_;
};

/// One call's turn at the ledger. ThreadSanitizer doesn't see it: a lock that every call takes
/// would order the callers, and so hide their races.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  Ledger* operator->() const;
};

}  // namespace stoker::fake
