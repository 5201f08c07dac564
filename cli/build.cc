// `stoker build`

#include <chrono>
#include <filesystem>

#include "cli/common/errors.h"
#include "cli/subject.h"
#include "cli/tables.h"

namespace stoker::cli {
namespace {

/// Finds out before a long build what would stop its saving.
void check_destination(const Options& options) {
  namespace fs = std::filesystem;
  std::error_code absent;
  if (fs::equivalent(options.model, options.output, absent) && !is_engine_file(options.model)) {
    fail("{} is the model itself. Give the engine another name.", options.output);
  }
  const fs::path folder = fs::path(options.output).parent_path();
  if (!folder.empty() && !fs::is_directory(folder, absent)) {
    fail("Can't write {}: there is no folder {}.", options.output, folder.string());
  }
}

}  // namespace

int build(const Options& options) {
  check_destination(options);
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
