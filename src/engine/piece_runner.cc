#include "engine/piece_runner.h"

#include <bit>

namespace stoker::engine {

std::shared_ptr<void> MemoryPool::take(const program::Backend& backend, size_t bytes) {
  if (bytes == 0) return nullptr;
  // Few capacities, so that sizes that vary from run to run find the same blocks.
  const size_t capacity = std::bit_ceil(bytes);
  for (auto [block, end] = blocks_.equal_range(capacity); block != end; ++block) {
    if (block->second.use_count() == 1) return block->second;
  }
  return blocks_.emplace(capacity, backend.allocate(capacity))->second;
}

size_t MemoryPool::bytes() const {
  size_t total = 0;
  for (const auto& [capacity, block] : blocks_) total += capacity;
  return total;
}

PieceRunner::PieceRunner(const Engine::State& engine, program::Workspace& workspace,
                         MemoryPool& pool)
    : engine_(engine), workspace_(workspace), pool_(pool) {}

void PieceRunner::begin(const Pieces& pieces, Stream stream, std::vector<StepInfo>* steps) {
  pieces_ = &pieces;
  stream_ = stream;
  steps_ = steps;
  listed_.clear();
}

std::shared_ptr<void> PieceRunner::allocate(size_t bytes) {
  return pool_.take(*engine_.device.backend, bytes);
}

void PieceRunner::copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) workspace_.copy(to, from, bytes, stream_);
}

int64_t PieceRunner::read(const void* address) {
  int64_t value = 0;
  copy(&value, address, sizeof value);
  workspace_.wait(stream_);
  workspace_.check_status();
  return value;
}

const PieceRunner::Bound& PieceRunner::bind(int piece, const ir::Sizes& sizes) {
  std::list<Bound>& plans = plans_[&pieces_->script().pieces[piece]];
  if (const auto found = std::ranges::find(plans, sizes, &Bound::sizes); found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    const program::Executable& executable = pieces_->executable(piece, sizes);
    plans.push_front({sizes, &executable, executable.bind(sizes, workspace_)});
    arena_bytes_ = std::max(arena_bytes_, plans.front().plan->arena_bytes());
    if (plans.size() > kPlansPerPiece) plans.pop_back();
  }
  return plans.front();
}

void PieceRunner::profile(const Bound& bound, const program::Ports& ports) {
  const auto [place, is_new] = listed_.emplace(bound.executable, steps_->size());
  const std::vector<StepInfo> steps = engine_.steps({bound.sizes}, *bound.executable);
  if (is_new) steps_->insert(steps_->end(), steps.begin(), steps.end());
  const std::vector<double> seconds = bound.plan->profile(ports, stream_);
  for (size_t i = 0; i < steps.size(); ++i) {
    StepInfo& total = (*steps_)[place->second + i];
    total.seconds += seconds[i];
    if (is_new) continue;
    total.operations += steps[i].operations;
    total.bytes += steps[i].bytes;
    total.floor_seconds += steps[i].floor_seconds;
  }
}

void PieceRunner::run(int piece, const ir::Sizes& sizes, std::span<const flow::Array> inputs,
                      std::span<const flow::Array> outputs) {
  std::vector<const void*> input_ports;
  std::vector<void*> output_ports;
  for (const flow::Array& input : inputs) input_ports.push_back(input.memory.get());
  for (const flow::Array& output : outputs) output_ports.push_back(output.memory.get());
  const Bound& bound = bind(piece, pieces_->relevant(piece, sizes));
  if (steps_ != nullptr) return profile(bound, {input_ports, output_ports});
  bound.plan->run({input_ports, output_ports}, stream_);
}

}  // namespace stoker::engine
