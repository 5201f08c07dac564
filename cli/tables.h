#pragma once

#include "stoker/engine.h"

// What several commands print.

namespace stoker::cli {

/// Such as "NVIDIA H100 80GB HBM3 (sm_90a), fp16".
std::string engine_line(const Engine& engine);

/// Such as "ids 1x128, mask 1x128".
std::string shapes_line(const Engine& engine, std::span<const Shape> shapes);

/// A row for each step, with its time if `timed`.
void print_steps(std::span<const StepInfo> steps, bool timed);

}  // namespace stoker::cli
