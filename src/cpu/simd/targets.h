#pragma once

// Comes before Highway's headers. Vectors of unknown size can't be members or array elements, so
// Arm uses NEON. Each other target left out would add build time and no speed.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
