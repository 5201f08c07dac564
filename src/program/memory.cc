#include "program/memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/math.h"
#include "program/schedule.h"

namespace stoker::program {
namespace {

size_t bytes_of(const Buffer& buffer, const ir::Sizes& sizes) {
  return round_up((buffer.count * static_cast<int64_t>(size_of(buffer.type))).evaluate(sizes),
                  MemoryPlan::kAlignment);
}

}  // namespace

MemoryPlan::MemoryPlan(const Program& program) {
  std::vector<std::vector<int>> users(program.buffers.size());
  std::vector<std::vector<int>> writers(program.buffers.size());
  std::vector<BufferId> by_birth;
  for (int step = 0; step < program.steps.size(); ++step) {
    for (const BufferId buffer : reads(program.steps[step])) users[buffer].push_back(step);
    for (const BufferId buffer : writes(program.steps[step])) {
      if (program.buffers[buffer].kind != Buffer::Kind::scratch) continue;
      if (writers[buffer].empty()) by_birth.push_back(buffer);
      writers[buffer].push_back(step);
      users[buffer].push_back(step);
    }
  }

  const Precedence precedence(program.steps);
  const auto can_follow = [&](BufferId tenant, BufferId buffer) {
    return std::ranges::all_of(users[tenant], [&](int user) {
      return std::ranges::all_of(writers[buffer],
                                 [&](int writer) { return precedence.precedes(user, writer); });
    });
  };

  // A buffer takes the free slot that grows least, and of those the smallest.
  std::vector<size_t> sizes;
  for (const BufferId buffer : by_birth) {
    const size_t bytes = bytes_of(program.buffers[buffer], program.typical);
    const auto waste = [&](size_t slot) {
      return std::pair(bytes - std::min(bytes, sizes[slot]), sizes[slot]);
    };
    size_t best = slots_.size();
    for (size_t slot = 0; slot < slots_.size(); ++slot) {
      if ((best == slots_.size() || waste(slot) < waste(best)) &&
          can_follow(slots_[slot].back(), buffer)) {
        best = slot;
      }
    }
    if (best == slots_.size()) {
      slots_.emplace_back();
      sizes.push_back(0);
    }
    slots_[best].push_back(buffer);
    sizes[best] = std::max(sizes[best], bytes);
  }
}

MemoryPlan::Layout MemoryPlan::layout(const Program& program, const ir::Sizes& sizes) const {
  Layout layout{std::vector<size_t>(program.buffers.size())};
  for (const std::vector<BufferId>& slot : slots_) {
    size_t largest = 0;
    for (const BufferId buffer : slot) {
      layout.offsets[buffer] = layout.bytes;
      largest = std::max(largest, bytes_of(program.buffers[buffer], sizes));
    }
    if (__builtin_add_overflow(layout.bytes, largest, &layout.bytes)) {
      fail("These input shapes need more memory than any device has.");
    }
  }
  return layout;
}

}  // namespace stoker::program
