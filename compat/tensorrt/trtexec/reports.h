#pragma once

#include "cli/common/measure.h"

// The lines and files that scripts read.

namespace stoker::trtexec {

struct LayerTime {
  std::string name;
  /// Over all profiled runs, in seconds.
  cli::Distribution seconds;
};

struct LayerTimes {
  int runs = 0;
  std::vector<LayerTime> layers;
  double total_seconds = 0;

  double percentage(const LayerTime& layer) const {
    return total_seconds > 0 ? 100 * layer.seconds.sum() / total_seconds : 0;
  }
};

LayerTimes profile_layers(cli::Runner& runner, int runs);

void print_trace(const cli::Measurement& measurement, size_t runs_per_line);
void print_summary(const cli::Measurement& measurement, std::span<const double> percentiles);
void print_profile(const LayerTimes& times);
void print_outputs(const NamedTensors& outputs);

/// Writes NAME.ROLE.DIMS.TYPE.raw for each, in the working directory.
void dump_raw(const NamedTensors& tensors, std::string_view role);

std::string outputs_json(const NamedTensors& outputs);
std::string times_json(const cli::Measurement& measurement);
std::string profile_json(const LayerTimes& times);

}  // namespace stoker::trtexec
