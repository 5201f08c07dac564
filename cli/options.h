#pragma once

#include <optional>
#include <string>
#include <vector>

#include "stoker/image.h"

namespace stoker::cli {

/// The command line as typed. docs/cli.md describes each flag.
struct Options {
  std::string model, weights;
  std::string device, target;
  std::optional<Precision> precision;
  int threads = 0;
  int64_t max_batch = 1;
  bool skip_self_check = false;
  std::vector<std::string> shapes, inputs;
  bool verbose = false;

  std::string calibrate, scales, save_scales;
  std::optional<double> int8_tolerance;

  /// Absent unless a flag sets one of its fields.
  std::optional<ImageInput> image;
  std::vector<std::string> image_inputs;
  std::string size, labels;

  std::string output, output_dir, json, report, trace;

  double duration = 1;
  int contexts = 1;
  bool profile = false;
  /// How many runs must give the same bits.
  int repeat = 1;

  std::string data;
  std::optional<double> tolerance;

  bool graph = false;
};

/// The commands. Each returns the exit status or throws.
int run(const Options& options);
int build(const Options& options);
int bench(const Options& options);
int check(const Options& options);
int inspect(const Options& options);

}  // namespace stoker::cli
