#include "compat/tensorrt/trtexec/reports.h"

#include <fmt/format.h>

#include <cctype>

#include "cli/common/text.h"
#include "compat/tensorrt/src/conventions.h"
#include "compat/tensorrt/trtexec/log.h"

namespace stoker::trtexec {
namespace {

using cli::Distribution;
using cli::Sample;

double latency(const Sample& sample) { return sample.upload + sample.compute + sample.download; }

std::string statistics(const Distribution& seconds, std::span<const double> percentiles) {
  std::string text = fmt::format("min = {:g} ms, max = {:g} ms, mean = {:g} ms, median = {:g} ms",
                                 seconds.min() * 1e3, seconds.max() * 1e3, seconds.mean() * 1e3,
                                 seconds.median() * 1e3);
  for (const double percent : percentiles) {
    text +=
        fmt::format(", percentile({:g}%) = {:g} ms", percent, seconds.percentile(percent) * 1e3);
  }
  return text;
}

std::string_view type_label(DataType type) {
  using enum DataType;
  static const std::map<DataType, std::string_view> labels{
      {float32, "Float"}, {float16, "Half"}, {bfloat16, "BFloat16"}, {int8, "Int8"},
      {int32, "Int32"},   {int64, "Int64"},  {uint8, "UInt8"},       {boolean, "Bool"}};
  return labels.contains(type) ? labels.at(type) : name_of(type);
}

}  // namespace

LayerTimes profile_layers(cli::Runner& runner, int runs) {
  const std::vector<std::vector<StepInfo>> all = runner.profile(runs);
  LayerTimes times{runs};
  for (size_t i = 0; i < all[0].size(); ++i) {
    times.layers.push_back(
        {tensorrt::layer_name(all[0][i]),
         Distribution::of(all, [i](const auto& run) { return run[i].seconds; })});
    times.total_seconds += times.layers.back().seconds.sum();
  }
  return times;
}

void print_trace(const cli::Measurement& measurement, size_t runs_per_line) {
  const std::vector<Sample>& samples = measurement.samples;
  info("Timing trace has {} queries over {:g} s", samples.size(), measurement.wall_seconds);
  info("=== Trace details ===");
  // A fast engine makes a great many runs, and the summary covers them all.
  constexpr size_t kMostLines = 100;
  for (size_t line = 0; line < std::min(samples.size() / runs_per_line, kMostLines); ++line) {
    const auto first = samples.begin() + static_cast<ptrdiff_t>(line * runs_per_line);
    const std::vector<Sample> some(first, first + static_cast<ptrdiff_t>(runs_per_line));
    info("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
         runs_per_line, Distribution::of(some, &Sample::compute).mean() * 1e3,
         Distribution::of(some, latency).mean() * 1e3,
         Distribution::of(some, &Sample::enqueue).mean() * 1e3);
  }
}

void print_summary(const cli::Measurement& measurement, std::span<const double> percentiles) {
  const auto print = [&](std::string_view title, auto time) {
    info("{}: {}", title, statistics(Distribution::of(measurement.samples, time), percentiles));
  };
  info("=== Performance summary ===");
  info("Throughput: {:g} qps", measurement.runs_per_second());
  print("Latency", latency);
  print("Enqueue Time", &Sample::enqueue);
  print("H2D Latency", &Sample::upload);
  print("GPU Compute Time", &Sample::compute);
  print("D2H Latency", &Sample::download);
  info("Total Host Walltime: {:g} s", measurement.wall_seconds);
  info("Total GPU Compute Time: {:g} s",
       Distribution::of(measurement.samples, &Sample::compute).sum());
}

void print_profile(const LayerTimes& times) {
  info("=== Profile ({} iterations ) ===", times.runs);
  info("{:>12} {:>12} {:>12} {:>9}   Layer", "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
  for (const LayerTime& layer : times.layers) {
    info("{:12.2f} {:12.4f} {:12.4f} {:9.1f}   {}", layer.seconds.sum() * 1e3,
         layer.seconds.mean() * 1e3, layer.seconds.median() * 1e3, times.percentage(layer),
         layer.name);
  }
  info("{:12.2f} {:12.4f} {:>12} {:9.1f}   Total", times.total_seconds * 1e3,
       times.total_seconds * 1e3 / times.runs, "", 100.0);
}

void print_outputs(const NamedTensors& outputs) {
  info("Output Tensors:");
  for (const auto& [name, tensor] : outputs) {
    info("{}: ({})", name, to_string(tensor.shape()));
    if (tensor.type() <= DataType::float64) {
      info("{:g}", fmt::join(tensor.cast(DataType::float64).values<double>(), " "));
    } else {
      info("{}", fmt::join(tensor.cast(DataType::int64).values<int64_t>(), " "));
    }
  }
}

void dump_raw(const NamedTensors& tensors, std::string_view role) {
  for (auto [name, tensor] : tensors) {
    // A tensor's name must not choose the folder.
    std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    const std::string path = fmt::format("{}.{}.{}.{}.raw", name, role,
                                         fmt::join(tensor.shape(), "."), type_label(tensor.type()));
    cli::write_text(path, {static_cast<const char*>(tensor.data()), tensor.bytes()});
    info("Wrote {}", path);
  }
}

}  // namespace stoker::trtexec
