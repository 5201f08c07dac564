// `stoker build`

#include <fmt/core.h>

#include <chrono>
#include <filesystem>

#include "cli/common/text.h"
#include "cli/subject.h"
#include "cli/tables.h"

namespace stoker::cli {

int build(const Options& options) {
  check_destination(options.model, options.output);
  const auto start = std::chrono::steady_clock::now();
  const Engine engine = Subject(options).rebuild();
  engine.save(options.output);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  fmt::print("{}: {:.1f} MB, built in {:.1f} s for {}\n", options.output,
             std::filesystem::file_size(options.output) / 1e6, elapsed.count(),
             engine_line(engine));
  return 0;
}

}  // namespace stoker::cli
