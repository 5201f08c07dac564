#include <algorithm>
#include <cstring>
#include <vector>

#include "base/types.h"

namespace stoker {
namespace {

/// Strides count bytes.
struct Axis {
  int64_t extent, from, to;
};

/// Copies the last two axes. Square tiles keep both sides of a transposition in the cache.
template <size_t kSize>
void copy_plane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kTile = 32;
  if (columns.from == kSize) {
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::memcpy(to + row * rows.to, from + row * rows.from, columns.extent * kSize);
    }
    return;
  }
  const int64_t width = columns.from == 0 ? columns.extent : kTile;
  for (int64_t top = 0; top < rows.extent; top += kTile) {
    for (int64_t left = 0; left < columns.extent; left += width) {
      const int64_t right = std::min(left + width, columns.extent);
      for (int64_t row = top; row < std::min(top + kTile, rows.extent); ++row) {
        for (int64_t column = left; column < right; ++column) {
          std::memcpy(to + row * rows.to + column * kSize,
                      from + row * rows.from + column * columns.from, kSize);
        }
      }
    }
  }
}

void copy_axes(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  if (axes.size() > 2) {
    for (int64_t i = 0; i < axes[0].extent; ++i) {
      copy_axes(from + i * axes[0].from, to + i * axes[0].to, axes.subspan(1));
    }
    return;
  }
  switch (axes[1].to) {
    case 1: return copy_plane<1>(from, to, axes[0], axes[1]);
    case 2: return copy_plane<2>(from, to, axes[0], axes[1]);
    case 4: return copy_plane<4>(from, to, axes[0], axes[1]);
    default: return copy_plane<8>(from, to, axes[0], axes[1]);
  }
}

}  // namespace

void copy_strided(const void* from, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, size_t element_size, void* to) {
  if (std::ranges::count(shape, 0) > 0) return;
  const auto size = static_cast<int64_t>(element_size);
  std::vector<Axis> axes;  // Innermost first, with neighbours that line up joined.
  int64_t dense = size;
  for (size_t i = shape.size(); i-- > 0; dense *= shape[i]) {
    if (shape[i] == 1) continue;
    if (!axes.empty() && axes.back().from * axes.back().extent == strides[i] * size) {
      axes.back().extent *= shape[i];
    } else {
      axes.push_back({shape[i], strides[i] * size, dense});
    }
  }
  while (axes.size() < 2) axes.push_back({1, size, size});
  const auto contiguous = std::ranges::find(axes.begin() + 1, axes.end(), size, &Axis::from);
  if (contiguous != axes.end()) std::iter_swap(axes.begin() + 1, contiguous);
  std::ranges::reverse(axes);
  copy_axes(static_cast<const std::byte*>(from), static_cast<std::byte*>(to), axes);
}

}  // namespace stoker
