#include "cuda/loader.h"

#include "base/hash.h"
#include "base/jobs.h"
#include "cuda/backend.h"
#include "cuda/codegen/nvrtc.h"
#include "stoker/error.h"

namespace stoker::cuda {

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

void Loader::take_checksums(std::span<const std::shared_ptr<Loaded>> kernels) {
  std::vector<std::pair<Bytes, uint64_t*>> missing;
  for (const std::shared_ptr<Loaded>& loaded : kernels) {
    for (const Weights& wanted : loaded->kernel.weights) {
      const Bytes& bytes = wanted.source.bytes;
      auto& [owner, sum] = checksums_[{bytes.data.get(), bytes.size}];
      if (owner.expired()) missing.emplace_back(bytes, &sum);
      owner = bytes.data;
    }
  }
  run_jobs(missing.size(),
           [&](size_t i) { *missing[i].second = checksum(missing[i].first.span()); });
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

  if (device_ != nullptr) take_checksums(kernels);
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
      const Bytes& source = wanted.source.bytes;
      const uint64_t sum = checksums_.at({source.data.get(), source.size}).second;
      const std::string name = std::to_string(sum) + " " + wanted.layout_key();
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

  const auto report = [&](size_t done) {
    if (progress && !jobs.empty()) progress("compiling kernels", done, jobs.size());
  };
  run_jobs(jobs.size(), [&](size_t i) { jobs[i](); }, report);
  report(jobs.size());
  for (const std::function<void()>& deliver : deliveries) deliver();

  for (const auto& [name, upload] : weights) weights_[name] = {upload.memory, upload.bytes};
}

}  // namespace stoker::cuda
