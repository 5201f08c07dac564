#include "reference/apply.h"

#include <math.h>  // NOLINT(modernize-deprecated-headers): formulas need the global overloads.

#include <algorithm>
#include <array>
#include <type_traits>

#include "base/error.h"

namespace stoker::reference {
namespace {

using Operands = std::array<const void*, 3>;

struct None {};
constexpr None none;

template <class T, int kArity, bool kIsPredicate, class Formula>
void loop(Formula formula, const Operands& operands, void* out, size_t count) {
  if constexpr (std::is_same_v<std::invoke_result_t<Formula, T, T, bool>, None>) {
    fail("a scalar function got an element type that it doesn't take");
  } else {
    using Result = std::conditional_t<kIsPredicate, bool, T>;
    const auto* a = static_cast<const T*>(operands[0]);
    const auto* b = static_cast<const T*>(operands[1]);
    const auto* c = static_cast<const bool*>(operands[2]);
    auto* results = static_cast<Result*>(out);
    for (size_t i = 0; i < count; ++i) {
      results[i] = static_cast<Result>(formula(a[i], kArity > 1 ? b[i] : T(), kArity > 2 && c[i]));
    }
  }
}

#define STOKER_CASE(name, arity, is_predicate, formula)                                  \
  case ir::Function::name:                                                               \
    return loop<T, arity, is_predicate>([]([[maybe_unused]] T a, [[maybe_unused]] T b,   \
                                           [[maybe_unused]] bool c) { return formula; }, \
                                        operands, out, count);

template <class T>
void apply_to_floats(ir::Function function, const Operands& operands, void* out, size_t count) {
#define STOKER_ROW(name, arity, is_predicate, on_floats, on_integers) \
  STOKER_CASE(name, arity, is_predicate, on_floats)
  switch (function) { STOKER_FUNCTIONS(STOKER_ROW) }
#undef STOKER_ROW
}

template <class T>
void apply_to_integers(ir::Function function, const Operands& operands, void* out, size_t count) {
  using U = uint64_t;
#define STOKER_ROW(name, arity, is_predicate, on_floats, on_integers) \
  STOKER_CASE(name, arity, is_predicate, on_integers)
  switch (function) { STOKER_FUNCTIONS(STOKER_ROW) }
#undef STOKER_ROW
}

#undef STOKER_CASE

/// Computes a narrow type in a wide one, a block at a time. Narrowing then rounds or wraps.
void apply_widened(ir::Function function, DataType type, std::span<const void* const> operands,
                   void* out, size_t count) {
  constexpr size_t kBlock = 512;
  const DataType wide = is_float(type) ? DataType::float32 : DataType::int64;
  const size_t size = size_of(type);
  alignas(64) std::array<std::array<std::byte, kBlock * sizeof(int64_t)>, 2> blocks;
  for (size_t done = 0; done < count; done += kBlock) {
    const size_t part = std::min(kBlock, count - done);
    Operands widened = {blocks[0].data(), blocks[1].data(), nullptr};
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto* from = static_cast<const std::byte*>(operands[i]);
      if (i < blocks.size()) {
        convert(from + done * size, type, blocks[i].data(), wide, part);
      } else {
        widened[i] = from + done;
      }
    }
    const std::span<const void* const> arguments(widened.data(), operands.size());
    if (ir::info(function).is_predicate) {
      apply(function, wide, arguments, static_cast<bool*>(out) + done, part);
    } else {
      apply(function, wide, arguments, blocks[0].data(), part);
      convert(blocks[0].data(), wide, static_cast<std::byte*>(out) + done * size, type, part);
    }
  }
}

}  // namespace

void apply(ir::Function function, DataType type, std::span<const void* const> operands, void* out,
           size_t count) {
  Operands all{};
  std::ranges::copy(operands, all.begin());
  switch (type) {
    case DataType::float32: return apply_to_floats<float>(function, all, out, count);
    case DataType::float64: return apply_to_floats<double>(function, all, out, count);
    case DataType::int64: return apply_to_integers<int64_t>(function, all, out, count);
    case DataType::uint64: return apply_to_integers<uint64_t>(function, all, out, count);
    default: return apply_widened(function, type, operands, out, count);
  }
}

}  // namespace stoker::reference
