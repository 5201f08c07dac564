#include "cuda/loader.h"

#include <atomic>
#include <future>
#include <thread>

#include "base/hash.h"
#include "cuda/backend.h"
#include "cuda/codegen/nvrtc.h"
#include "stoker/error.h"

namespace stoker::cuda {
namespace {

/// NVRTC gains nothing from more.
constexpr unsigned kMostThreads = 8;

/// Reports progress from the calling thread only.
void run_all(const std::vector<std::function<void()>>& jobs, const program::Progress& progress) {
  std::atomic<size_t> next = 0;
  const auto work = [&](bool reports) {
    try {
      for (size_t job = next++; job < jobs.size(); job = next++) {
        if (reports && progress) progress("compiling kernels", job, jobs.size());
        jobs[job]();
      }
    } catch (...) {
      next = jobs.size();
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  const size_t threads =
      std::min<size_t>(std::min(std::thread::hardware_concurrency(), kMostThreads), jobs.size());
  for (size_t i = 1; i < threads; ++i)
    helpers.push_back(std::async(std::launch::async, work, false));
  work(true);
  for (std::future<void>& helper : helpers) helper.get();
  if (progress && !jobs.empty()) progress("compiling kernels", jobs.size(), jobs.size());
}

}  // namespace

std::string Loader::binary(const std::string& source, const std::string& key) const {
  if (std::optional<std::string> found = cache_.find(key)) return std::move(*found);
  std::string compiled = compile(source, target_);
  cache_.store(key, compiled);
  return compiled;
}

std::shared_ptr<const Function> Loader::function_of(const Kernel& kernel, const std::string& key) {
  const auto compiled = [&] { return binary(kernel.source, key); };
  if (device_ == nullptr) {
    compiled();
    return nullptr;
  }
  try {
    return shared_function(*device_, key, kernel.prefers_cache, compiled);
  } catch (const Error&) {
    // An engine file or a shared cache may come from a CUDA that is newer than this driver.
    if (!has_compiler() || !cache_.find(key)) throw;
    cache_.keep(key, compile(kernel.source, target_));
    return shared_function(*device_, key, kernel.prefers_cache, compiled);
  }
}

uint64_t Loader::checksum_of(const Bytes& bytes) {
  auto& [owner, sum] = checksums_[{bytes.data.get(), bytes.size}];
  if (owner.expired()) sum = checksum(bytes.span());
  owner = bytes.data;
  return sum;
}

void Loader::keep(const Loaded& loaded) {
  const Kernel& kernel = loaded.kernel;
  if (loaded.function != nullptr) linger(loaded.function);
  const std::string key = binary_key(kernel.source, target_);
  cache_.keep(key, binary(kernel.source, key));
}

void Loader::load(std::span<const std::shared_ptr<Loaded>> kernels,
                  const program::Progress& progress) {
  // Jobs fill these, each its own entry.
  std::map<std::string, std::shared_ptr<const Function>> functions;
  std::map<std::string, Uploaded> weights;
  std::vector<std::function<void()>> jobs;
  std::vector<std::function<void()>> deliveries;

  for (const std::shared_ptr<Loaded>& loaded : kernels) {
    const std::string key = binary_key(loaded->kernel.source, target_);
    const auto [function, is_new] = functions.try_emplace(key);
    if (is_new) {
      jobs.emplace_back([this, loaded, entry = function] {
        entry->second = function_of(loaded->kernel, entry->first);
      });
    }
    deliveries.emplace_back([loaded, entry = function] { loaded->function = entry->second; });
    if (device_ == nullptr) continue;

    for (const Weights& wanted : loaded->kernel.weights) {
      const std::string name =
          std::to_string(checksum_of(wanted.source.bytes)) + " " + wanted.layout_key();
      const auto [upload, is_first] =
          weights.try_emplace(name, Uploaded{weights_[name].first.lock(), weights_[name].second});
      if (is_first && upload->second.memory == nullptr) {
        jobs.emplace_back([this, &wanted, entry = upload] {
          const Bytes packed = wanted.pack();
          entry->second = {device_->upload(packed.span()), packed.size};
        });
      }
      deliveries.emplace_back(
          [loaded, entry = upload] { loaded->weights.push_back(entry->second); });
    }
  }

  run_all(jobs, progress);
  for (const std::function<void()>& deliver : deliveries) deliver();

  for (const auto& [name, upload] : weights) weights_[name] = {upload.memory, upload.bytes};
}

}  // namespace stoker::cuda
