#pragma once

#include <map>
#include <mutex>

#include "cpu/evaluator/instructions.h"
#include "cpu/kernels/onednn.h"

namespace stoker::cpu {

/// Equal for equal views of equal constants, once those are shared.
struct WeightsKey {
  uintptr_t constant;
  std::vector<int64_t> view;
  auto operator<=>(const WeightsKey&) const = default;
};

/// Nothing unless the operand is a view of a constant.
std::optional<WeightsKey> key_of(const Sized& sized, const program::Expression& operand);

/// An engine's constants and their packed forms, each held once. Threads may share it.
class Weights {
 public:
  /// Points each of the program's constants at the first bytes seen with its contents.
  void share(program::Program& program);

  PackedWeights& for_onednn(const WeightsKey& key, const Range& features);
  /// `count` floats, which the first caller with this key and count fills.
  float* floats(const WeightsKey& key, int64_t count, const std::function<void(float*)>& fill);

 private:
  std::mutex mutex_;
  std::map<std::string, Bytes> constants_;
  std::map<std::tuple<WeightsKey, int64_t, int64_t>, PackedWeights> for_onednn_;
  std::map<std::pair<WeightsKey, int64_t>, std::shared_ptr<std::byte>> floats_;
};

}  // namespace stoker::cpu
