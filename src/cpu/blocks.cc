#include "cpu/blocks.h"

#include "cpu/weights.h"

namespace stoker::cpu {

Blocks::Blocks(const Binding& binding, const program::Expression& weights, const Split& features,
               std::span<const Geometry> inputs, Reader reader, const float* bias)
    : features_(features), reader_(std::move(reader)), bias_(bias) {
  for (const Geometry& input : inputs) {
    calls_by_input_.push_back(&calls_for(input, binding.team.size()));
  }
  const program::Buffer* constant = constant_of(binding.program, weights);
  if (constant == nullptr) {
    while (own_packed_.size() < features.count) {
      packed_by_block_.push_back(&own_packed_.emplace_back());
    }
    return;
  }
  const program::Affine& index = weights.plain()->index;
  std::vector<int64_t> view = ir::evaluate(index.strides, binding.sizes);
  for (const int64_t extent : binding.extents(weights)) view.push_back(extent);
  view.insert(view.end(), {index.offset.evaluate(binding.sizes), inputs.front().matrices,
                           features.size, /*block*/ 0});
  for (; view.back() < features.count; ++view.back()) {
    packed_by_block_.push_back(&binding.weights.packed(constant->value.bytes, view));
  }
  pack(binding.team);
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
    const auto read = [&] { return reader_(worker, features_[block]); };
    for (auto& [geometry, calls] : calls_) {
      if (calls.empty()) continue;
      calls[block].weights = calls[block].convolver->pack(*packed_by_block_[block], read);
    }
  });
}

void Blocks::refresh(Team& team) {
  if (own_packed_.empty()) return;
  for (PackedWeights& stale : own_packed_) stale.clear();
  pack(team);
}

void Blocks::run(Worker& worker, size_t input, int64_t block, const void* data,
                 const Matrix& out) const {
  const Calls& calls = *calls_by_input_[input];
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

Split share_blocks(const Geometry& whole, const Split& features, const Team& team) {
  const int64_t inputs = whole.images * whole.volume(&Axis::input) * whole.channels;
  if (whole.depth() * whole.features <= inputs) return {features.count, features.count};
  const int64_t products = whole.matrices * whole.images * whole.volume(&Axis::output) *
                           whole.depth() * features[0].count;
  return team.split(features.count, {ceil_div(kLeastProducts, products), features.count});
}

}  // namespace stoker::cpu
