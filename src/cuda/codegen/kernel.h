#pragma once

#include "cuda/codegen/weights.h"

namespace stoker::cuda {

using ir::Dim;
using ir::Shape;

/// A place in device memory, counted in elements.
struct Address {
  enum class Space : uint8_t { buffer, weights };
  Space space;
  /// Into the program's buffers, or the kernel's weights.
  int index;
  Dim offset;

  /// An access's first element.
  static Address of(const program::Access& access) {
    return {Space::buffer, access.buffer, access.index.offset};
  }
};

/// What the copy engine needs to know of a tensor. Lists start at the contiguous axis.
struct TensorMap {
  Address address;
  DataType type;
  bool rounds_to_tf32 = false;
  Shape extents;
  /// In elements, from the second axis on.
  Shape strides;
  /// Its first entry gives the swizzle's width. With `windows`, the second counts pixels.
  std::vector<int> box;

  struct Windows {
    /// How far a window's corner may lie outside the first and the last pixel, by spatial axis.
    Shape lower, upper;
    std::vector<int> steps;
  };
  std::optional<Windows> windows;
};

/// A kernel's source and how to launch it, with sizes still symbolic. Its one parameter holds the
/// tensor maps, a `Control`, the addresses, the integers and the divisors, in that order.
struct Kernel {
  std::string source;
  std::vector<TensorMap> maps;
  std::vector<Address> addresses;
  std::vector<Dim> integers, divisors;
  std::vector<Weights> weights;
  /// Whether integers and divisors have 64 bits.
  bool is_wide = false;

  struct Grid {
    Dim blocks;
    int threads;
    int shared_bytes = 0;
    int cluster = 1;
    /// How many blocks a multiprocessor must have registers for.
    int resident = 1;
  } grid;
  /// Whether it wants the L1 cache large. Otherwise it leaves room for its neighbours' shared
  /// memory, since a multiprocessor must drain to change that split.
  bool prefers_cache = false;
};

/// What every kernel is told. kernels/core.cuh uses it.
struct Control {
  /// If set, receives the time at which the step's inputs were ready.
  uint64_t stamp;
  /// The context's status word, or 0 if nothing is to be reported.
  uint64_t status;
  /// The next step's weights, of which each block brings a slice to L2.
  uint64_t ahead;
  int32_t ahead_bytes, ahead_slice;
  /// The step's number in reports.
  int32_t step;
  int32_t backwards;
};

}  // namespace stoker::cuda
