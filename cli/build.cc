// `stoker build`

#include <fmt/core.h>

#include <chrono>
#include <filesystem>

#include "cli/common/text.h"
#include "cli/data_sets.h"
#include "cli/subject.h"
#include "cli/tables.h"

namespace stoker::cli {

int build(const Options& options) {
  check_destination(options.model, options.output);
  const auto start = std::chrono::steady_clock::now();
  const Subject subject(options);
  std::vector<Inputs> samples;
  if (!options.data.empty()) {
    for (const DataSet& set : read_data_sets(subject.model(), options.data))
      samples.push_back(set.inputs);
  }
  const Engine engine = subject.rebuild(samples);
  engine.save(options.output);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  const std::string size =
      std::filesystem::is_regular_file(options.output)
          ? fmt::format("{:.1f} MB, ", std::filesystem::file_size(options.output) / 1e6)
          : "";
  fmt::print("{}: {}built in {:.1f} s for {}\n", options.output, size, elapsed.count(),
             engine_line(engine));
  return 0;
}

}  // namespace stoker::cli
