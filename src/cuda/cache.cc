#include "cuda/cache.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/log.h"

namespace stoker::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
constexpr uintmax_t kMostBytes = uintmax_t{2} << 30;

std::string default_folder() {
  if (const char* folder = std::getenv("STOKER_CACHE")) return folder;
  if (const char* folder = std::getenv("XDG_CACHE_HOME")) return fmt::format("{}/stoker", folder);
  const char* home = std::getenv("HOME");
  return home != nullptr ? fmt::format("{}/.cache/stoker", home) : "";
}

/// Past the limit, removes the oldest entries until half is left.
void trim(const std::string& folder) {
  std::error_code ignored;
  std::vector<std::pair<fs::file_time_type, fs::directory_entry>> entries;
  uintmax_t total = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const uintmax_t size = entry.file_size(ignored);
    if (ignored || entry.path().extension() != ".entry") continue;
    total += size;
    entries.emplace_back(entry.last_write_time(ignored), entry);
  }
  if (total <= kMostBytes) return;
  std::ranges::sort(entries);
  for (auto entry = entries.begin(); entry != entries.end() && total > kMostBytes / 2; ++entry) {
    total -= std::min(total, entry->second.file_size(ignored));
    fs::remove(entry->second, ignored);
  }
}

}  // namespace

Cache::Cache() : folder_(default_folder()) {}

std::optional<std::string> Cache::find(const std::string& key) const {
  {
    const std::lock_guard lock(mutex_);
    if (const auto kept = kept_.find(key); kept != kept_.end()) return kept->second;
  }
  if (folder_.empty()) return std::nullopt;
  try {
    const Bytes file = read_file(fmt::format("{}/{}.entry", folder_, key));
    const std::string_view value = file.text().substr(std::min(kDigestLength, file.size));
    if (file.text().starts_with(digest(value))) return std::string(value);
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return;
  try {
    fs::create_directories(folder_);
    write_file(fmt::format("{}/{}.entry", folder_, key), digest(value) + value);
    if (key.starts_with("00")) trim(folder_);  // Now and then: keys are evenly spread.
  } catch (const std::runtime_error& error) {
    log(Severity::verbose, "The kernel cache was not updated: {}", error.what());
  }
}

void Cache::keep(const std::string& key, std::string value) {
  const std::lock_guard lock(mutex_);
  kept_[key] = std::move(value);
}

std::string Cache::save() const {
  const std::lock_guard lock(mutex_);
  std::string saved;
  for (const auto& [key, value] : kept_)
    saved += fmt::format("{}{:08x}{}", key, value.size(), value);
  return saved;
}

void Cache::restore(std::string_view saved) {
  constexpr size_t kHeader = kDigestLength + 8;
  while (saved.size() >= kHeader) {
    size_t size = 0;
    std::from_chars(&saved[kDigestLength], &saved[kHeader - 1] + 1, size, 16);
    if (size > saved.size() - kHeader) return;
    keep(std::string(saved.substr(0, kDigestLength)), std::string(saved.substr(kHeader, size)));
    saved.remove_prefix(kHeader + size);
  }
}

}  // namespace stoker::cuda
