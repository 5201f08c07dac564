#include "cpu/weights.h"

#include "base/hash.h"

namespace stoker::cpu {

void Weights::share(program::Program& program) {
  for (program::Buffer& buffer : program.buffers) {
    if (buffer.kind != program::Buffer::Kind::constant) continue;
    Bytes& bytes = buffer.value.bytes;
    std::string name = digest(bytes.text()).append(name_of(buffer.type));
    const std::lock_guard lock(mutex_);
    bytes = constants_.try_emplace(std::move(name), bytes).first->second;
  }
}

PackedWeights& Weights::packed(const Bytes& constant, std::vector<int64_t> view) {
  const std::lock_guard lock(mutex_);
  return packed_[{constant.data.get(), std::move(view)}];
}

}  // namespace stoker::cpu
