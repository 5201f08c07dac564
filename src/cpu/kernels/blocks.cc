#include "cpu/kernels/blocks.h"

#include "cpu/kernels/weights.h"

namespace stoker::cpu {

Blocks::Blocks(const Binding& binding, const program::Expression& weights, const float* bias,
               const Split& features, std::span<const Band> bands)
    : features_(features),
      is_product_(bands.front().geometry.axes.empty()),
      depth_(bands.front().geometry.depth()),
      weights_(binding, weights, is_product_ ? Order::last_axis : Order::row_major),
      bias_(bias) {
  for (const Band& band : bands)
    calls_by_band_.push_back(&calls_for(band.geometry, binding.team.size()));
  const std::optional<WeightsKey> key = key_of(binding, weights);
  for (int64_t block = 0; block < features.count; ++block) {
    packed_by_block_.push_back(key ? &binding.weights.for_onednn(*key, features[block])
                                   : &own_packed_.emplace_back());
  }
  if (key) pack(binding.team);
}

const float* Blocks::read(Worker& worker, const Range& features) const {
  const Matrix spare = worker.take(depth_, features.count);
  if (is_product_) return weights_.read_dense(worker, {{0, depth_}, features}, spare).row(0);
  return weights_.read(worker, Range{features.begin * depth_, features.count * depth_}, spare);
}

const Blocks::Calls& Blocks::calls_for(Geometry geometry, int workers) {
  const auto [entry, fresh] = calls_.try_emplace(geometry);
  Calls& calls = entry->second;
  if (!fresh || geometry.depth() == 0 || geometry.volume(&Axis::input) == 0) return calls;
  geometry.has_bias = bias_ != nullptr;
  for (int64_t block = 0; block < features_.count; ++block) {
    geometry.features = features_[block].count;
    calls.push_back({&convolvers_.try_emplace(geometry, geometry, workers).first->second});
  }
  return calls;
}

void Blocks::pack(Team& team) {
  team.parallel_for(features_.count, [this](int64_t block, Worker& worker) {
    const auto unpacked = [&] { return read(worker, features_[block]); };
    for (auto& [geometry, calls] : calls_) {
      if (calls.empty()) continue;
      calls[block].weights = calls[block].convolver->pack(*packed_by_block_[block], unpacked);
    }
  });
}

void Blocks::refresh(Team& team) {
  if (own_packed_.empty()) return;
  for (PackedWeights& stale : own_packed_) stale.clear();
  pack(team);
}

void Blocks::run(Worker& worker, size_t band, int64_t block, const void* data,
                 const Matrix& out) const {
  const Calls& calls = *calls_by_band_[band];
  const float* bias = bias_ != nullptr ? bias_ + features_[block].begin : nullptr;
  if (!calls.empty()) {
    calls[block].convolver->run(worker, data, calls[block].weights, bias, out.row(0));
  } else if (bias != nullptr) {
    for (int64_t row = 0; row < out.rows; ++row) std::copy_n(bias, out.columns, out.row(row));
  } else {
    fill(out, 0);
  }
}

std::string Blocks::name() const {
  return convolvers_.empty() ? "zeros" : "oneDNN " + convolvers_.begin()->second.name();
}

}  // namespace stoker::cpu
