#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/types.h"

namespace stoker {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Half> || std::is_same_v<T, BFloat>;

/// The one of four types that holds every T exactly. Going through it saves a loop for each pair.
template <class T>
using Wide = std::conditional_t<
    kIsHalf<T>, float,
    std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, uint64_t>, int64_t, T>>;

/// Rounds to the neighbour whose last bit is set, so that a second rounding gives what one would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t overshoot = std::fabs(nearest) > std::fabs(value) ? 1 : 0;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(nearest) - overshoot) | 1U);
}

template <class To, class From>
To narrow(From value) {
  if constexpr (kIsHalf<To> && std::is_same_v<From, float>) {
    return To(value);
  } else if constexpr (kIsHalf<To>) {
    return To(round_to_odd(static_cast<double>(value)));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class From>
[[gnu::noinline]] void store(const From* from, void* to, DataType to_type, size_t count) {
  visit_type(to_type, [&]<class To>(To) {
    std::transform(from, from + count, static_cast<To*>(to),
                   [](From value) { return narrow<To>(value); });
  });
}

}  // namespace

void convert(const void* from, DataType from_type, void* to, DataType to_type, size_t count) {
  if (count == 0) return;
  const size_t to_size = size_of(to_type);
  if (from_type == to_type) {
    std::memmove(to, from, count * to_size);
    return;
  }
  visit_type(from_type, [&]<class From>(From) {
    const auto* source = static_cast<const From*>(from);
    if constexpr (std::is_same_v<From, Wide<From>>) {
      store(source, to, to_type, count);
    } else {
      std::array<Wide<From>, 1024> wide;
      for (size_t done = 0; done < count; done += wide.size()) {
        const size_t part = std::min(wide.size(), count - done);
        std::transform(source + done, source + done + part, wide.begin(),
                       [](From value) { return static_cast<Wide<From>>(value); });
        store(wide.data(), static_cast<std::byte*>(to) + done * to_size, to_type, part);
      }
    }
  });
}

}  // namespace stoker
