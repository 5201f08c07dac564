#pragma once

#include <bit>
#include <cstdint>

namespace stoker {

/// IEEE binary16, for storage. Conversions round to nearest even.
struct Half {
  uint16_t bits = 0;

  Half() = default;
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFF;
    // Adding one half lines a subnormal's last bit up with a float's, so the adder rounds it.
    const uint32_t subnormal =
        std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000;
    const uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    const uint32_t special = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
    const uint32_t finite = magnitude < 0x38800000 ? subnormal : normal;
    bits =
        static_cast<uint16_t>((word >> 16 & 0x8000) | (magnitude >= 0x47800000 ? special : finite));
  }

  explicit operator float() const {
    const uint32_t shifted = (bits & 0x7FFFU) << 13;
    const uint32_t magnitude =
        shifted >= 0x0F800000 ? shifted | 0x7F800000
                              : std::bit_cast<uint32_t>(std::bit_cast<float>(shifted) * 0x1p112F);
    return std::bit_cast<float>(magnitude | (bits & 0x8000U) << 16);
  }
};

/// The upper half of a float, for storage. Conversions round to nearest even.
struct BFloat {
  uint16_t bits = 0;

  BFloat() = default;
  explicit BFloat(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool nan = (word & 0x7FFFFFFF) > 0x7F800000;
    bits = static_cast<uint16_t>(nan ? 0x7FC0 : (word + 0x7FFF + (word >> 16 & 1)) >> 16);
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace stoker
