#include "cuda/merges/norm_weights.h"

#include <fmt/format.h>

#include <array>
#include <map>
#include <mutex>
#include <numeric>

#include "base/hash.h"
#include "base/jobs.h"
#include "base/math.h"

namespace stoker::cuda {
namespace {

/// So many rows are transposed and then changed while they are in the cache.
constexpr int64_t kRowsOfAJob = 64;

/// Several partial sums, so that one addition needn't wait for the last.
double dot(const float* row, std::span<const float> factors) {
  std::array<double, 8> sums{};
  size_t k = 0;
  for (; k + sums.size() <= factors.size(); k += sums.size()) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += row[k + i] * factors[k + i];
  }
  for (; k < factors.size(); ++k) sums[0] += row[k] * factors[k];
  return std::reduce(sums.begin(), sums.end());
}

NormWeights fold(const Weights& weights, std::span<const float> scale, std::span<const float> shift,
                 bool center) {
  const int64_t rows = weights.shape[0], depth = std::ssize(scale);
  const size_t bytes = rows * depth * sizeof(float);
  const std::shared_ptr<std::byte> memory = allocate_bytes(bytes);
  std::vector<float> bias(rows);
  run_jobs(ceil_div(rows, kRowsOfAJob), [&](size_t job) {
    const int64_t first = static_cast<int64_t>(job) * kRowsOfAJob;
    Weights part = weights;
    part.offset += first * part.strides[0];
    part.shape[0] = std::min(kRowsOfAJob, rows - first);
    float* row = reinterpret_cast<float*>(memory.get()) + first * depth;
    convert(part.dense().data.get(), part.source.type, row, DataType::float32,
            part.shape[0] * depth);
    for (int64_t n = first; n < first + part.shape[0]; ++n, row += depth) {
      bias[n] = static_cast<float>(dot(row, shift));
      const auto mean =
          static_cast<float>(center ? dot(row, scale) / static_cast<double>(depth) : 0);
      for (int64_t k = 0; k < depth; ++k) row[k] = row[k] * scale[k] - mean;
    }
  });
  return {{memory, bytes}, std::move(bias)};
}

/// It holds its source, so that no other takes the address by which it is known.
struct Shared {
  Bytes source;
  NormWeights result;
};

}  // namespace

NormWeights NormWeights::of(const Weights& weights, std::span<const float> scale,
                            std::span<const float> shift, bool center) {
  static std::mutex mutex;
  static std::map<std::string, std::weak_ptr<const Shared>> known;
  const std::string key =
      fmt::format("{} {} {} {} {}", fmt::ptr(weights.source.bytes.data.get()), weights.layout_key(),
                  checksum(std::as_bytes(scale)), checksum(std::as_bytes(shift)), center);
  std::unique_lock lock(mutex);
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<const Shared> shared = known[key].lock();
  if (shared == nullptr) {
    lock.unlock();
    shared =
        std::make_shared<Shared>(Shared{weights.source.bytes, fold(weights, scale, shift, center)});
    lock.lock();
    known[key] = shared;
  }
  const auto& [values, bias] = shared->result;
  return {{{shared, values.data.get()}, values.size}, bias};
}

}  // namespace stoker::cuda
