#include "cpu/kernels/weights.h"

#include "base/hash.h"

namespace stoker::cpu {

std::optional<WeightsKey> key_of(const Sized& sized, const program::Expression& operand) {
  const program::Access* access = operand.plain();
  if (access == nullptr) return std::nullopt;
  const program::Buffer& buffer = sized.program.buffers[access->buffer];
  if (buffer.kind != program::Buffer::Kind::constant) return std::nullopt;
  ir::Shape view = operand.shape;
  view.insert(view.end(), access->index.strides.begin(), access->index.strides.end());
  view.push_back(access->index.offset);
  return WeightsKey{reinterpret_cast<uintptr_t>(buffer.value.bytes.data.get()),
                    ir::evaluate(view, sized.sizes)};
}

void Weights::share(program::Program& program) {
  for (program::Buffer& buffer : program.buffers) {
    if (buffer.kind != program::Buffer::Kind::constant) continue;
    Bytes& bytes = buffer.value.bytes;
    std::string name = digest(bytes.text()).append(name_of(buffer.type));
    const std::lock_guard lock(mutex_);
    bytes = constants_.try_emplace(std::move(name), bytes).first->second;
  }
}

PackedWeights& Weights::for_onednn(const WeightsKey& key, const Range& features) {
  const std::lock_guard lock(mutex_);
  return for_onednn_[{key, features.begin, features.count}];
}

float* Weights::floats(const WeightsKey& key, int64_t count,
                       const std::function<void(float*)>& fill) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<std::byte>& kept = floats_[{key, count}];
  if (!kept) {
    std::shared_ptr<std::byte> fresh = allocate_bytes(count * sizeof(float));
    fill(reinterpret_cast<float*>(fresh.get()));
    kept = std::move(fresh);
  }
  return reinterpret_cast<float*>(kept.get());
}

}  // namespace stoker::cpu
