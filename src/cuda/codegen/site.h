#pragma once

#include "cuda/codegen/target.h"
#include "program/program.h"

namespace stoker::cuda {

/// What a build's kernels have in common.
struct Settings {
  Target target;
  Precision precision = Precision::fp32;
  /// Whether tensors may have 2^31 elements or more.
  bool is_wide = false;

  /// How float32 activations are stored.
  DataType activation_type() const {
    if (stores_float16(precision)) return DataType::float16;
    return precision == Precision::bf16 ? DataType::bfloat16 : DataType::float32;
  }
};

/// A step that needs a kernel.
struct Site {
  const Settings& settings;
  const program::Program& program;
  const program::Step& step;

  const Target& target() const { return settings.target; }
  int64_t typical(const ir::Dim& dim) const { return dim.evaluate(program.typical); }
  const program::Buffer& buffer(const program::Access& access) const {
    return program.buffers[access.buffer];
  }
};

}  // namespace stoker::cuda
