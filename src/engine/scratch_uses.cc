#include "engine/scratch_uses.h"

#include <utility>

#include "program/memory.h"

namespace stoker::engine {

std::vector<std::vector<ScratchUse>> scratch_uses(const program::Program& program,
                                                  const ir::Sizes& sizes) {
  std::vector<size_t> last_reader(program.buffers.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const program::BufferId id : reads(program.steps[step])) last_reader[id] = step;
  }
  const std::vector<size_t> offsets = program::MemoryPlan(program).layout(program, sizes).offsets;
  std::vector<std::vector<ScratchUse>> uses(program.steps.size());
  std::vector<char> is_written(program.buffers.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    for (const program::BufferId id : writes(program.steps[step])) {
      const program::Buffer& buffer = program.buffers[id];
      if (buffer.kind != program::Buffer::Kind::scratch || std::exchange(is_written[id], 1))
        continue;
      const size_t bytes = buffer.count.evaluate(sizes) * size_of(buffer.type);
      uses[step].push_back({offsets[id], bytes, std::max(step, last_reader[id])});
    }
  }
  return uses;
}

}  // namespace stoker::engine
