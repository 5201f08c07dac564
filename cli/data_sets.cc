#include "cli/data_sets.h"

#include <filesystem>

#include "cli/common/errors.h"

namespace stoker::cli {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> find_file(const fs::path& folder, std::string_view role, size_t index) {
  for (const std::string_view extension : {"pb", "npy"}) {
    fs::path path = folder / fmt::format("{}_{}.{}", role, index, extension);
    if (fs::exists(path)) return path;
  }
  return std::nullopt;
}

fs::path file_for(const fs::path& folder, std::string_view role, size_t index,
                  const TensorInfo& port) {
  if (const auto path = find_file(folder, role, index)) return *path;
  fail("{0} has no {1}_{2}.pb or {1}_{2}.npy, for '{3}'.", folder.string(), role, index, port.name);
}

DataSet read_data_set(const Model& model, const fs::path& folder) {
  DataSet set{fs::canonical(folder).filename()};
  for (const TensorInfo& input : model.inputs()) {
    set.inputs.push_back(read_input(input, file_for(folder, "input", set.inputs.size(), input)));
  }
  if (!find_file(folder, "output", 0)) return set;
  for (const TensorInfo& output : model.outputs()) {
    set.expected.push_back(read_tensor(file_for(folder, "output", set.expected.size(), output)));
  }
  return set;
}

}  // namespace

std::vector<DataSet> read_data_sets(const Model& model, const std::string& folder) {
  if (!fs::is_directory(folder)) fail("There is no folder {}.", folder);
  std::vector<fs::path> folders;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.filename().string().starts_with("test_data_set_")) folders.push_back(path);
  }
  // Shorter names first puts 2 before 10.
  std::ranges::sort(folders, {}, [](const fs::path& p) { return std::pair(p.native().size(), p); });
  if (folders.empty()) folders.emplace_back(folder);

  std::vector<DataSet> sets;
  for (const fs::path& path : folders) sets.push_back(read_data_set(model, path));
  return sets;
}

}  // namespace stoker::cli
